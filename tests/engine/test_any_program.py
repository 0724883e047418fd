"""Generated programs replay to themselves, and a swap in one equals editing it."""

import asyncio
import functools
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given, settings
from hypothesis import strategies as st

import replay
from benchmarks import in_process
from replay.recordings.verify import verify_runs

state = {"noisy": False, "ran": 0, "edit": None}


def mix(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]


def answer(prompt):
    state["ran"] += 1
    return os.urandom(4).hex() if state["noisy"] else mix(prompt)


@replay.model
def ask(prompt):
    return answer(prompt)


@replay.model
async def ask_later(prompt):
    await asyncio.sleep(0)
    return answer(prompt)


@replay.model
def chunks(prompt):
    for n in range(3):
        yield answer((prompt, n))


@replay.tool(effect="read")
def risky(text):
    reply = answer(text)
    if reply < "8":
        raise LookupError(reply)
    return reply


@replay.agent(name=lambda name, *_: name, ignore="body")
def member(name, body, text):
    reply = run(body, text)
    return state["edit"] if name == "target" and state["edit"] else reply


async def gather(texts):
    async def twice(text):
        return await ask_later(text), await ask_later(text)

    return await asyncio.gather(*map(twice, texts))


def run(node, text):
    match node:
        case ["ask"]:
            return ask(text)
        case ["same"]:
            return mix(text, ask("always the same"))
        case ["stream", wanted]:
            return mix([chunk for _, chunk in zip(range(wanted), chunks(text), strict=False)])
        case ["gather", width]:
            return mix(asyncio.run(gather([text] * width)))
        case ["try", fallback]:
            try:
                return risky(text)
            except LookupError as error:
                return run(fallback, error.args[0])
        case ["agent", name, body]:
            return member(name, body, mix(text, body))
        case ["sequence", nodes]:
            return functools.reduce(lambda text, node: run(node, text), nodes, text)
        case ["loop", body]:
            return run(["sequence", [body] * (1 + int(mix(text), 16) % 3)], text)
        case ["threads", nodes]:
            with ThreadPoolExecutor(3) as pool:
                return mix(list(pool.map(lambda node: run(node, text), nodes)))


@replay.system(check=lambda task, output: False, deterministic=True)
def solve(program):
    return run(program, "start")


def around(inner):
    return st.one_of(
        st.tuples(st.just("agent"), st.sampled_from("ab"), inner),
        st.tuples(st.sampled_from(["try", "loop"]), inner),
        st.tuples(st.sampled_from(["sequence", "threads"]), st.lists(inner, min_size=1, max_size=3)),
    )


leaves = st.sampled_from([("ask",), ("same",), ("stream", 1), ("stream", 5), ("gather", 3)])
programs = st.recursive(leaves, around, max_leaves=8)
with_one_target = st.recursive(
    st.tuples(st.just("agent"), st.just("target"), programs),
    lambda inner: st.one_of(
        st.tuples(st.just("agent"), st.sampled_from("ab"), inner),
        st.tuples(st.sampled_from(["sequence", "threads"]), st.tuples(programs, inner, programs)),
    ),
    max_leaves=3,
)


@settings(max_examples=80)
@given(programs)
def test_any_program_verifies_with_nothing_live(tmp_path_factory, program):
    state.update(noisy=True, edit=None)
    with in_process.runner(tmp_path_factory.mktemp("any") / "s.db") as runner:
        recorded = in_process.record(runner, f"{__file__}:solve", program)
        state["ran"] = 0
        [verified] = verify_runs(runner, [recorded])
    assert (recorded.status, verified.divergence, verified.warnings, state["ran"]) == ("finished", None, [], 0)


@settings(max_examples=40)
@given(with_one_target)
def test_a_swap_gives_the_output_that_editing_the_program_would(tmp_path_factory, program):
    state.update(noisy=False, edit=None)
    with in_process.runner(tmp_path_factory.mktemp("any") / "s.db") as runner:
        recorded = in_process.record(runner, f"{__file__}:solve", program)
        [target] = [step for step in runner.store.steps(recorded.id) if step.name == "target"]
        result = in_process.swap(runner, recorded, target.step, "edited")
        swapped, control = (runner.store.plain(runner.store.run(trial.run).end.output) for trial in result.trials[:2])
    assert control == solve(program)
    state["edit"] = "edited"
    assert swapped == solve(program)
