"""Text, a tool call and a stream in each of three model APIs, and a request that is no model call.

It writes its own requests, so that a new version of a provider's SDK cannot change them.
"""

import json
import os

import httpx
import requests

import replay

YEAR = {"type": "object", "properties": {"year": {"type": "integer"}}}


def post(path, **request):
    return httpx.post(os.environ["SERVER_URL"] + path, json={"model": "rules"} | request).json()


def stream(path, **request):
    request |= {"model": "rules", "stream": True}
    with httpx.stream("POST", os.environ["SERVER_URL"] + path, json=request) as response:
        return [json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: {")]


def lookup(year):
    return requests.get(f"{os.environ['SERVER_URL']}/sales/{year}").json()["sales"]


@replay.agent
def planner(question):
    asked = [{"role": "user", "content": f"You are the planner. {question}"}]
    return [
        post("/v1/chat/completions", messages=asked)["choices"][0]["message"]["content"],
        post("/v1/responses", input=asked)["output"][0]["content"][0]["text"],
        post("/v1/messages", messages=asked, max_tokens=40)["content"][0]["text"],
    ][-1]


@replay.agent
def by_chat(plan):
    turns = [{"role": "user", "content": plan}]
    tools = [{"type": "function", "function": {"name": "lookup", "parameters": YEAR}}]
    said = post("/v1/chat/completions", messages=turns, tools=tools)["choices"][0]["message"]
    [call] = said["tool_calls"]
    found = lookup(**json.loads(call["function"]["arguments"]))
    turns += [said, {"role": "tool", "tool_call_id": call["id"], "content": found}]
    events = stream("/v1/chat/completions", messages=turns, tools=tools)
    return "".join(event["choices"][0]["delta"].get("content", "") for event in events)


@replay.agent
def by_responses(plan):
    turns, tools = [{"role": "user", "content": plan}], [{"type": "function", "name": "lookup", "parameters": YEAR}]
    [call] = post("/v1/responses", input=turns, tools=tools)["output"]
    found = lookup(**json.loads(call["arguments"]))
    turns += [call, {"type": "function_call_output", "call_id": call["call_id"], "output": found}]
    return stream("/v1/responses", input=turns, tools=tools)[-1]["response"]["output"][0]["content"][0]["text"]


@replay.agent
def by_messages(plan):
    turns, tools = [{"role": "user", "content": plan}], [{"name": "lookup", "input_schema": YEAR}]
    [call] = post("/v1/messages", messages=turns, tools=tools, max_tokens=40)["content"]
    found = {"type": "tool_result", "tool_use_id": call["id"], "content": lookup(**call["input"])}
    turns += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [found]}]
    events = stream("/v1/messages", messages=turns, tools=tools, max_tokens=40)
    return "".join(event["delta"]["text"] for event in events if event["type"] == "content_block_delta")


@replay.system(check=lambda task, output: all(task.expected in each for each in output), deterministic=True)
def solve(question):
    plan = planner(question)
    return [by_chat(plan), by_responses(plan), by_messages(plan)]
