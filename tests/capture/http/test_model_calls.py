import contextlib
import os
import threading

import pytest

import replay
from replay.engine.plans import Swap
from replay.trials.comparison import Comparison
from replay.trials.replacement import Replacement
from replay.trials.terms import Terms
from replay.workers.runner import Runner
from replay_store.codec.encode import encode
from replay_store.store import Store
from tests.capture.http.scripted import Call, Raw

# Through httpx2 alone, which loads in a tenth of the time that a provider's client takes.
BARE = """
import httpx2
client = httpx2.Client(base_url=os.environ["OPENAI_BASE_URL"], verify=False)

def post(path, **body):
    return client.post(path, json={"model": "small"} | body).raise_for_status().json()

def ask(prompt, **options):
    messages = [{"role": "user", "content": prompt}]
    return post("/chat/completions", messages=messages, **options)["choices"][0]["message"]["content"]
"""

CLIENTS = """
import anthropic, json, openai
TOOL = {"name": "search", "parameters": {"type": "object"}}
gpt, agpt, claude, aclaude = openai.OpenAI(), openai.AsyncOpenAI(), anthropic.Anthropic(), anthropic.AsyncAnthropic()

def chat(**more):
    return dict(model="small", messages=[{"role": "user", "content": "Hi"}]) | more

CHAT = chat(tools=[{"type": "function", "function": TOOL}])
RESPONSES = dict(model="small", input="Hi", tools=[{"type": "function"} | TOOL])
MESSAGES = chat(max_tokens=9, tools=[{"name": "search", "input_schema": {"type": "object"}}])
COUNTED = {"stream_options": {"include_usage": True}}

def of_chat(reply):
    message = reply.choices[0].message
    return message.content or message.tool_calls[0].function.arguments

def of_response(reply):
    return reply.output_text or reply.output[0].arguments

def of_message(reply):
    return getattr(reply.content[0], "text", None) or json.dumps(reply.content[0].input)

def blocking():
    yield of_chat(gpt.chat.completions.create(**CHAT))
    yield of_response(gpt.responses.create(**RESPONSES))
    yield of_message(claude.messages.create(**MESSAGES))
    with gpt.responses.stream(**RESPONSES) as stream:
        yield of_response(stream.get_final_response())
    with claude.messages.stream(**MESSAGES) as stream:
        yield of_message(stream.get_final_message())

async def suspending():
    yield of_response(await agpt.responses.create(**RESPONSES))
    chunks = await agpt.chat.completions.create(**CHAT | COUNTED, stream=True)
    deltas = [chunk.choices[0].delta async for chunk in chunks if chunk.choices]
    yield "".join(d.content or (d.tool_calls and d.tool_calls[0].function.arguments) or "" for d in deltas)
    async with aclaude.messages.stream(**MESSAGES) as stream:
        yield of_message(await stream.get_final_message())

@replay.system(check=check, deterministic=True)
async def solve(question):
    return [*blocking(), *[each async for each in suspending()]]
"""

SEARCH = {"tool_calls": [{"name": "search", "arguments": {"q": "é"}}]}


def stored(project):
    with Store(project.store) as store:
        steps = [step for run in replay.runs(all=True).runs for step in store.steps(run.id)]
        return str([(store.tree(step.input), store.tree(step.end and step.end.output)) for step in steps])


def output_with(step, substitute, **options):
    """The run's output in a trial that has this substitute."""
    result = replay.swap(1, None, substitute, step=step, max_pairs=1, **options)
    return replay.show(result.trials[0].run).output


def swapped_everywhere(substitute):
    """One trial in which every step has the substitute, which spares a process for each."""
    with Runner(None, "write", {}) as runner:
        swaps = [Swap(step.step, encode(substitute).text) for step in runner.store.steps(1)]
        subject = Replacement(runner, runner.store.run(1), swaps, Terms())
        runner.begin("swap", {})
        return replay.show(Comparison(runner, subject).arms.pilot().run.id).output


def test_each_api_is_captured_replayed_and_swapped_through_its_real_client(project, server, warm):
    warm("clients", "openai", "anthropic")
    server.script = lambda seen: Call("search", {"q": "é"}) if len(server.seen) % 2 else "Héllo there"
    server.gzip = True
    run = project.record(CLIENTS)
    assert project.recorded.warnings == []
    assert [step.output for step in run.steps] == [SEARCH, "Héllo there"] * 4
    assert {(s.kind, s.model, s.input_tokens, s.output_tokens, s.ending) for s in run.steps} == {
        ("model", "small", 11, 7, "returned")
    }
    assert run.steps[0].input["messages"] == [{"role": "user", "content": "Hi"}]
    assert "for-tests" not in stored(project) and "API_KEY" not in stored(project)

    assert swapped_everywhere("Better") == ["Better"] * 8
    assert swapped_everywhere({"name": "search", "arguments": {"q": "b"}}) == ['{"q": "b"}'] * 8
    assert len(server.seen) == 8


def test_a_clients_retries_and_errors_replay_as_they_came(project, server, warm):
    warm("clients", "openai", "anthropic")
    replies = [Raw(429, {}, {"retry-after-ms": "1"}), "fine", Raw(400, {"error": {"message": "Too long."}})]
    vectors = {"data": [{"index": 0, "embedding": [0.5, 1.0]}], "usage": {"prompt_tokens": 3}}
    server.script = lambda seen: replies.pop(0) if replies else vectors
    run = project.record("""
        import openai
        def solve(question):
            client, messages = openai.OpenAI(), [{"role": "user", "content": question}]
            first = client.chat.completions.create(model="small", messages=messages).choices[0].message.content
            try:
                client.chat.completions.create(model="other", messages=messages)
            except openai.BadRequestError as error:
                return first, error.body, client.embeddings.create(model="e", input="x").data[0].embedding
    """)
    assert run.output == ["fine", {"message": "Too long."}, [0.5, 1.0]]
    assert [step.output for step in run.steps][:2] == [{"status": 429, "body": {}}, "fine"]
    assert (run.steps[3].name, run.steps[3].input_tokens) == ("openai.embeddings", 3)
    assert run.warnings == [] and "cannot be replayed" not in str(project.recorded.warnings)
    assert len(server.seen) == 4


@pytest.mark.parametrize("library", ["httpx", "httpx2"])
def test_a_stream_is_passed_on_as_it_arrives_and_replays_as_far_as_it_was_read(project, server, library):
    first_read = threading.Event()
    server.script = lambda seen: first_read.set() or "ok" if seen.method == "GET" else "one two three four"
    waits = []
    server.after_event = lambda number: number == 0 and waits.append(first_read.wait(20))
    run = project.record(f"""
        import {library} as http
        def solve(question):
            url, body = os.environ["OPENAI_BASE_URL"], dict(model="small", messages=[], stream=True)
            with http.stream("POST", url + "/chat/completions", json=body, verify=False) as response:
                chunks = response.iter_bytes()
                first = next(chunks)
                http.get(url + "/read", verify=False)
                return [first, next(chunks)]
    """)
    assert waits == [True]
    assert (run.steps[0].ending, run.steps[0].output) == ("abandoned", "one two ")
    verified = replay.verify(1)
    assert (verified.reproduced, verified.warnings, len(server.seen)) == (True, [], 2)


def test_a_call_inside_a_model_function_is_one_step_with_its_tokens(project, server):
    run = project.record(
        BARE
        + """
@replay.model
def twice(prompt):
    return ask(prompt) + ask(prompt)

@replay.model
def reported(prompt):
    replay.usage(1, 2)
    return ask(prompt)

@replay.system(check=check)
def solve(question):
    return twice(question) + reported(question)
"""
    )
    assert [(s.name, s.model, s.input_tokens, s.output_tokens) for s in run.steps] == [
        ("twice", "small", 22, 14),
        ("reported", "small", 1, 2),
    ]
    server.take()
    replay.swap(1, step=1, with_model="strong", max_pairs=1)
    assert [seen.body["model"] for seen in server.seen] == ["strong"] * 4


PIPELINE = (
    BARE
    + """
@replay.agent
def planner(question):
    return ask("plan")

@replay.system(check=check)
def solve(question):
    plan = planner(question)
    try:
        return ask(plan)
    except Exception:
        return "gave up"
"""
)


def test_a_stronger_model_is_sampled_afresh_in_each_trial(project, server):
    server.script = lambda seen: seen.body["model"] if seen.last == "plan" else seen.last
    project.record(PIPELINE, expected="strong")
    result = replay.swap(1, "planner", with_model="strong")
    assert result.verdict == "fixes"
    assert sum(seen.body["model"] == "strong" for seen in server.seen) == result.pairs + 1


@pytest.mark.parametrize(
    "failure",
    [
        Raw(503, "down"),
        Raw(200, {"error": {"code": 429, "message": "Rate limit exceeded"}}),
        Raw(400, {"error": {"message": "Your credit balance is too low to access the API."}}),
        Raw(404, {"error": {"code": "DeploymentNotFound"}}),
    ],
)
def test_an_outage_that_the_program_swallows_voids_the_trial(project, server, failure):
    project.record(PIPELINE, expected="never")
    server.script = lambda seen: failure
    result = replay.swap(1, "planner", "other")
    assert (result.verdict, result.pairs, "outage" in result.reason) == ("inconclusive", 0, True)


def test_captured_tokens_count_against_the_budget(project, server):
    project.record(PIPELINE, expected="never")
    server.take()
    prices = project.write("prices.csv", "model,input,output\nsmall,1000000,0\n")
    result = replay.swap(1, "planner", "other", max_cost=20, prices=prices, jobs=1)
    assert "--max-cost" in result.reason
    assert (len(server.seen), result.cost.money) == (2, 22)


def test_a_substitute_that_no_model_could_give_is_refused(project, server):
    project.record(BARE + 'def solve(q): return ask(q, tools=[{"function": {"name": "search"}}])')
    for substitute, problem in [
        ({"name": "serch", "arguments": {}}, "Did you mean search"),
        ({"text": "a", "tools": []}, "no such field"),
        ({"answer": 4}, "give text, or"),
    ]:
        with pytest.raises(replay.InputError, match=problem):
            replay.swap(1, None, substitute, step=1)


def test_a_changed_option_is_named_and_never_sent_by_a_verify(project, server):
    project.record(BARE + 'def solve(q): return ThreadPoolExecutor().submit(ask, q, tool_choice="required").result()')
    project.edit("required", "none")
    assert replay.verify(1).divergence.path == "tool_choice"
    assert len(server.seen) == 1


@pytest.mark.parametrize("field", ["previous_response_id", "conversation"])
@pytest.mark.parametrize("step", [1, 2])
def test_a_swap_that_the_servers_memory_would_hide_is_refused_by_name(project, server, field, step):
    project.record(
        BARE
        + f"""
@replay.agent
def planner(question):
    reply = post("/responses", input=question)
    return reply["id"], reply["output"][0]["content"][0]["text"]

@replay.system(check=check)
def solve(question):
    earlier, _ = planner(question)
    return post("/responses", input="Go on.", {field}=earlier)["output"][0]["content"][0]["text"]
"""
    )
    result = replay.swap(1, step=1, set=["1=better"]) if step == 1 else replay.swap(1, None, "better", step=2)
    assert (result.verdict, field in result.reason, len(server.seen)) == ("inconclusive", True, 2)


def test_another_api_can_be_declared(project, server):
    server.script = lambda seen: {"reply": {"text": seen.body["model"]}, "in": 5, "out": 2}
    run = project.record(
        BARE
        + """
replay.model_endpoint("/v1/generate", text="reply.text", input_tokens="in", output_tokens="out", ignore="nonce")

@replay.system(check=check)
def solve(question):
    return post("/generate", prompt=question, nonce=random.random())["reply"]["text"]
"""
    )
    assert [(s.kind, s.output, s.input_tokens, s.output_tokens) for s in run.steps] == [("model", "small", 5, 2)]
    assert output_with(1, "mine") == "mine"
    assert replay.show(replay.swap(1, step=1, with_model="big", max_pairs=1).trials[0].run).output == "big"
    with pytest.raises(replay.InputError, match=r"Did you mean openai\.chat"):
        replay.model_endpoint("/x", like="openai.chats")


def test_a_local_server_may_move_to_another_port(project, server, monkeypatch, cold):
    project.record(BARE + "def solve(q): return ask(q)")
    monkeypatch.setenv("OPENAI_BASE_URL", os.environ["OPENAI_BASE_URL"].replace(str(server.port), "9"))
    assert replay.verify(1).reproduced


@pytest.mark.parametrize("library", ["httpx", "httpx2"])
def test_async_calls_that_are_parallel_cancelled_or_left_unread_replay(project, server, library):
    done = threading.Event()
    server.script = lambda seen: (seen.last == "slow" and done.wait(20) and "late") or f"reply {id(seen)}"
    run = project.record(f"""
        import {library} as http
        @replay.system(check=check)
        async def solve(question):
            client = http.AsyncClient(base_url=os.environ["OPENAI_BASE_URL"], verify=False)
            def request(text, **more):
                body = dict(model="small", messages=[dict(role="user", content=text)], **more)
                return client.build_request("POST", "/chat/completions", json=body)

            slow = asyncio.create_task(client.send(request("slow")))
            votes = await asyncio.gather(*(client.send(request("vote")) for _ in range(3)))
            slow.cancel()
            stream = await client.send(request("long", stream=True), stream=True)
            return [vote.text for vote in votes], await anext(stream.aiter_bytes())
    """)
    done.set()
    assert [step.ending for step in run.steps] == ["cancelled", *["returned"] * 3, "abandoned"]
    assert project.recorded.warnings == []


def test_requests_streams_a_model_reply_line_by_line(project, server):
    run = project.record("""
        import requests
        @replay.system(check=check)
        def solve(question):
            url, body = os.environ["OPENAI_BASE_URL"], dict(model="small", messages=[], stream=True)
            with requests.post(url + "/chat/completions", json=body, stream=True) as response:
                return [line for line in response.iter_lines(decode_unicode=True) if line]
    """)
    assert ([step.output for step in run.steps], run.output[-1]) == (["hello"], "data: [DONE]")
    assert '"content": "other"' in output_with(1, "other")[0]


def test_a_request_that_the_model_refuses_for_its_content_is_no_outage(project, server):
    project.record(PIPELINE.replace("check=check", "check=check, deterministic=True"), expected="never")
    server.script = lambda seen: Raw(400, {"error": {"message": "Too long."}}) if seen.last == "other" else "hello"
    assert replay.swap(1, "planner", "other").pairs == 1


def test_a_reply_that_breaks_off_is_an_outage(project, server):
    project.record("""
        import requests
        @replay.agent
        def planner(question):
            return "old"

        @replay.system(check=check)
        def solve(question):
            try:
                return requests.get(f"{os.environ['SERVER_URL']}/{planner(question)}").text
            except requests.RequestException:
                return "gave up"
    """)
    server.script = lambda seen: Raw(200, ["one", "two"])

    def hang_up(number):
        raise ConnectionError

    server.after_event = hang_up
    result = replay.swap(1, "planner", "new")
    assert (result.verdict, result.pairs, "outage" in result.reason) == ("inconclusive", 0, True)


def test_another_runs_embeddings_are_the_substitute(project, server):
    code = (
        BARE
        + """
@replay.system(check=check, deterministic=True)
def solve(question):
    return post("/embeddings", input=question)["data"][0]["embedding"]
"""
    )
    for vector in ([1.0], [2.0]):
        server.script = lambda seen, vector=vector: {"data": [{"index": 0, "embedding": vector}]}
        project.record(code, expected=[2.0])
    assert replay.swap(1, step=1, with_run=2).verdict == "fixes"


@pytest.mark.parametrize(
    ("options", "fires"),
    [
        ({"require_approval": "never"}, True),
        ({"require_approval": "never", "allowed_tools": {"read_only": True}}, False),
        ({}, False),
    ],
)
def test_a_provider_is_not_offered_an_mcp_servers_tools_unasked(project, server, options, fires):
    project.record(
        BARE
        + f"""
@replay.agent(off="none")
def planner(question):
    return "old"

@replay.system(check=check, deterministic=True)
def solve(question):
    tool = {{"type": "mcp", "server_label": "shop"}} | {options}
    return post("/responses", input=planner(question), tools=[tool])["status"]
"""
    )
    server.take()
    assert ("mcp:shop is irreversible" in replay.swap(1, "planner", "new").reason) == fires
    assert bool(server.take()) != fires
    if fires:
        with contextlib.suppress(replay.ReplayError):
            replay.ablate("team:solve", [{"input": "other", "expected": ""}] * 2, repeats=1)
        assert server.take() == []
        replay.swap(1, "planner", "new", allow=["mcp:shop"])
        assert server.take()[0].body["input"] == "new"


AZURE = """
import httpx2, openai

def token():
    form = {"grant_type": "client_credentials", "client_secret": "entra-secret-0123456789"}
    return httpx2.post(os.environ["SERVER_URL"] + "/tenant/oauth2/v2.0/token", data=form).json()["access_token"]

where = {"azure_endpoint": os.environ["SERVER_URL"], "api_version": "2025-04-01-preview"}
keyed = openai.AzureOpenAI(**where, api_key="azure-key-0123456789")
signed = openai.AzureOpenAI(**where, azure_deployment="pinned", azure_ad_token_provider=token)

@replay.agent
def planner(question):
    chunks = signed.chat.completions.create(model="small", messages=[dict(role="user", content="plan")], stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)

@replay.system(check=check, deterministic=True)
def solve(question):
    keyed.embeddings.create(model="vectors", input=question)
    keyed.responses.create(model="small", input=question)
    reply = signed.chat.completions.create(model="small", messages=[dict(role="user", content=planner(question))])
    return reply.choices[0].message.content
"""


def test_azures_deployments_keys_and_tokens(project, server, warm):
    def azure(seen):
        if seen.path.endswith("/token"):
            return {"access_token": "entra-token-0123456789"}
        if not {"azure-key-0123456789", "Bearer entra-token-0123456789"} & set(seen.headers.values()):
            return Raw(401, {})
        if "/embeddings" in seen.path:
            return {"data": [{"index": 0, "embedding": [1.0]}], "usage": {"prompt_tokens": 3}}
        return seen.path.split("/")[3] if seen.last == "plan" else seen.last

    warm("clients", "openai", "anthropic")
    server.script = azure
    run = project.record(AZURE, expected="strong")
    assert (run.output, project.recorded.warnings) == ("pinned", [])
    assert [(s.name, s.model) for s in run.steps if s.kind != "agent"] == [
        ("openai.embeddings", "vectors"),
        ("openai.responses", "small"),
        *[("openai.chat", "small")] * 2,
    ]
    assert "0123456789" not in stored(project)
    server.take()
    assert replay.verify(1).reproduced and server.seen == []
    result = replay.swap(1, "planner", with_model="strong", max_pairs=1)
    assert (result.substitute_passes, result.control_passes) == (1, 0), result.reason
    assert "not captured" not in str(result.warnings)
