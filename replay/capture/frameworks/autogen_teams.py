"""AutoGen AgentChat: each turn of an agent is a step, and so is each choice of a selector team."""

from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, aclosing, contextmanager
from functools import partial
from typing import Any

from autogen_agentchat.agents import AssistantAgent, BaseChatAgent, CodeExecutorAgent, UserProxyAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import (
    BaseChatMessage,
    HandoffMessage,
    ModelClientStreamingChunkEvent,
    StructuredMessage,
    TextMessage,
)
from autogen_agentchat.teams._group_chat._selector_group_chat import SelectorGroupChatManager
from autogen_agentchat.tools._task_runner_tool import TaskRunnerTool
from autogen_core.models import AssistantMessage, FunctionExecutionResult
from autogen_core.tools import BaseTool, StaticWorkbench, StreamTool

from replay.capture.foreign import is_decorated
from replay.capture.frameworks.steps import AgentStep, Steps, is_recording, open_step, reads_the_same
from replay.capture.frameworks.views import view
from replay.capture.http.dialects.dialect import parsed
from replay.capture.patches import patched
from replay.engine.context import inside
from replay.engine.state.mutations import Snapshot
from replay.values.conversion import Mismatch, conform
from replay.wording import near_names


@contextmanager
def capturing(steps: Steps) -> Iterator[None]:
    replacement: Any
    with ExitStack() as stack:
        for owner, name, replacement in [
            # Each class of agent has its own two methods, and the user's may not be defined yet.
            (BaseChatAgent, "__getattribute__", _intercepting),
            (SelectorGroupChatManager, "select_speaker", _selecting),
            (BaseTool, "run_json", _running_tool),
            (AssistantAgent, "_execute_tool_call", _calling_workbench),
            (CodeExecutorAgent, "execute_code_block", partial(_as_tool, "execute_code", "code_blocks")),
            (UserProxyAgent, "_get_input", partial(_as_tool, "user_input", "prompt")),
        ]:
            stack.enter_context(patched(owner, name, partial(replacement, steps)))
        yield


def _intercepting(steps: Steps, original: Any) -> Any:
    def attribute(agent: Any, name: str) -> Any:
        found = original(agent, name)
        if name not in ("on_messages", "on_messages_stream") or not is_recording():
            return found
        step = open_step()
        # One of its two methods calls the other.
        in_own_turn = step is not None and (step.definition.kind, step.name) == ("agent", agent.name)
        if in_own_turn or is_decorated(found):
            return found
        return partial(_reply if name == "on_messages" else _events, steps, agent, found)

    return attribute


async def _reply(steps: Steps, agent: Any, method: Any, messages: Any, *args: Any, **kwargs: Any) -> Any:
    async def events(*_: Any) -> AsyncIterator[Any]:
        yield await method(messages, *args, **kwargs)

    return [event async for event in _events(steps, agent, events, messages)][-1]


async def _events(steps: Steps, agent: Any, method: Any, messages: Any, *args: Any, **kwargs: Any) -> Any:
    turn = _Turn(agent)
    briefs = [{"role": message.source, "content": _reply_of(message)} for message in messages]
    agent_step = await steps.open_agent(
        agent.name, {"messages": messages}, view=lambda _: view({"messages": briefs}), accept=turn.accept
    )
    hold, held = agent_step.is_target, []
    async with aclosing(method(messages, *args, **kwargs)) as inner:
        try:
            while not isinstance(event := await _next(inner, agent_step), Response):
                if hold:
                    held.append(event)
                else:
                    yield event
        except BaseException as error:
            event, response = None, await turn.recover(agent_step, error)
        else:
            response = await turn.conclude(agent_step, event)
        if response is not event:
            held = _rewritten(held, response.chat_message)
        for event in held:
            yield event
        yield response
        async for event in inner:
            yield event


async def _next(events: Any, agent_step: AgentStep) -> Any:
    with inside(agent_step.frame):
        try:
            return await anext(events)
        except StopAsyncIteration:
            raise RuntimeError("The agent did not produce a final response.") from None


def _rewritten(events: list[Any], message: Any) -> list[Any]:
    """The events of a turn, with the substitute in place of the text that was streamed."""
    kept = [event for event in events if not isinstance(event, ModelClientStreamingChunkEvent)]
    chunk = ModelClientStreamingChunkEvent(content=message.to_text(), source=message.source, full_message_id=message.id)
    return kept if len(kept) == len(events) else [*kept, chunk]


def _reply_of(message: Any) -> Any:
    if isinstance(message, HandoffMessage):
        return {"handoff": message.target, "text": message.content}
    return message.content if isinstance(message, StructuredMessage) else message.to_text()


class _Turn:
    def __init__(self, agent: Any) -> None:
        self._agent = agent
        self._before = Snapshot({"self": agent}, of_self=True) if not isinstance(agent, AssistantAgent) else None
        self._memory = getattr(getattr(agent, "_model_context", None), "_messages", None)

    async def conclude(self, agent_step: AgentStep, response: Any) -> Any:
        if not isinstance(self._agent, AssistantAgent):
            agent_step.note_kept_reply(self._memory is not None or bool(self._before and self._before.edits()))
        reply = _reply_of(response.chat_message)
        given = await agent_step.close(reply)
        if reads_the_same(given, reply):
            return response
        message = self.message_for(given, response.chat_message)
        await self._remember(message, replacing=True)
        return Response(chat_message=message, inner_messages=response.inner_messages)

    async def recover(self, agent_step: AgentStep, error: BaseException) -> Any:
        """Raises the error, unless the turn has a substitute."""
        message = self.message_for(await agent_step.fail(error), None)
        await self._remember(message, replacing=False)
        return Response(chat_message=message)

    async def _remember(self, message: Any, *, replacing: bool) -> None:
        """An assistant is not sent its own messages again, so its next turn must find the substitute here."""
        if not isinstance(self._agent, AssistantAgent):
            return
        memory = self._agent._model_context
        state = await memory.save_state()
        thought = None
        if replacing and state["messages"] and state["messages"][-1]["type"] == "AssistantMessage":
            thought = state["messages"][-1].get("thought")
            await memory.load_state(state | {"messages": state["messages"][:-1]})
        typed = isinstance(message, StructuredMessage)
        content = message.content.model_dump_json() if typed else message.to_text()
        await memory.add_message(AssistantMessage(content=content, source=message.source, thought=thought))

    def message_for(self, reply: Any, old: Any) -> BaseChatMessage:
        source = self._agent.name
        if isinstance(reply, dict) and "handoff" in reply:
            if isinstance(old, HandoffMessage):
                return old.model_copy(update={"content": reply["text"], "target": reply["handoff"]})
            return HandoffMessage(content=reply["text"], target=reply["handoff"], source=source)
        if isinstance(old, StructuredMessage | TextMessage) and isinstance(reply, type(old.content)):
            return old.model_copy(update={"content": reply})
        if isinstance(reply, str):
            return TextMessage(content=reply, source=source)
        return StructuredMessage[type(reply)](content=reply, source=source)

    def accept(self, given: Any, like: Any) -> Any:
        if isinstance(given, Response):
            given = given.chat_message
        if isinstance(given, BaseChatMessage):
            given = _reply_of(given)
        if isinstance(given, dict) and "handoff" in given and given.keys() <= {"handoff", "text"}:
            handoffs = {each.target: each.message for each in getattr(self._agent, "_handoffs", {}).values()}
            target = conform(given["handoff"], str, path="$.handoff")
            if isinstance(self._agent, AssistantAgent) and target not in handoffs:
                known = near_names(target, handoffs, "handoffs")
                raise Mismatch("$.handoff", f"it cannot hand off to {target!r}. {known}")
            unchanged = isinstance(like, dict) and given.get("text") == like["text"] == handoffs.get(like["handoff"])
            text = handoffs.get(target, "") if unchanged or "text" not in given else given["text"]
            return {"handoff": target, "text": conform(text, str, path="$.text")}
        typed = getattr(self._agent, "_output_content_type", None)
        if like is None or isinstance(like, str | dict):
            return conform(given, str if isinstance(like, str) and given == like else typed or str)
        return conform(given, type(like), like)


def _selecting(steps: Steps, original: Any) -> Any:
    async def select_speaker(manager: Any, thread: Any) -> Any:
        async def body() -> Any:
            chosen = await original(manager, thread)
            return chosen if isinstance(chosen, str) else chosen[0]

        def accept(given: Any, like: Any) -> Any:
            if given not in manager._participant_names:
                known = near_names(str(given), manager._participant_names, "participants")
                raise Mismatch("$", f"{given!r} is not in the team. {known}")
            return given

        said = [message for message in thread if isinstance(message, BaseChatMessage)]
        briefs = [{"role": message.source, "content": _reply_of(message)} for message in said]
        before = manager._previous_speaker
        options = {"role": "router", "accept": accept, "view": lambda _: view({"messages": briefs})}
        chosen = await steps.agent("selector", body, {"messages": said}, **options)
        if manager._previous_speaker != before:
            manager._previous_speaker = chosen
        return [chosen]

    return select_speaker


def _running_tool(steps: Steps, original: Any) -> Any:
    async def run_json(tool: Any, args: Any, *rest: Any, **kwargs: Any) -> Any:
        async def body() -> Any:
            return await original(tool, args, *rest, **kwargs)

        function = getattr(tool, "_func", None) or tool.run
        # A handoff only names an agent. An agent or team that is used as a tool makes its own steps.
        is_handoff = getattr(function, "__module__", "") == "autogen_agentchat.base._handoff"
        if is_handoff or isinstance(tool, TaskRunnerTool) or is_decorated(function):
            return await body()
        return await steps.tool(tool.name, body, dict(args), source=function)

    return run_json


def _calling_workbench(steps: Steps, original: Any) -> Any:
    """For the tools that do not come through `run_json`: those that stream, and those of an MCP server."""

    async def execute(tool_call: Any, workbench: Any, handoff_tools: Any, *args: Any, **kwargs: Any) -> Any:
        async def call() -> Any:
            return await original(tool_call, workbench, handoff_tools, *args, **kwargs)

        async def body() -> Any:
            result = (await call())[1]
            return {"error": result.content} if result.is_error else result.content

        static = [tool for each in workbench if isinstance(each, StaticWorkbench) for tool in each._tools]
        tool = next((each for each in [*handoff_tools, *static] if each.name == tool_call.name), None)
        if tool is None:
            passes = all(isinstance(each, StaticWorkbench) for each in workbench)
        else:
            passes = isinstance(tool, TaskRunnerTool) or not isinstance(tool, StreamTool)
        if passes or not isinstance(arguments := parsed(tool_call.arguments), dict):
            return await call()
        result = await steps.tool(tool_call.name, body, arguments)
        failed = isinstance(result, dict) and result.keys() == {"error"}
        content = str(result["error"] if failed else result)
        return tool_call, FunctionExecutionResult(
            content=content, call_id=tool_call.id, is_error=failed, name=tool_call.name
        )

    return execute


def _as_tool(name: str, argument: str, steps: Steps, original: Any) -> Any:
    async def method(agent: Any, *args: Any, **kwargs: Any) -> Any:
        async def body() -> Any:
            return await original(agent, *args, **kwargs)

        return await steps.tool(name, body, {argument: args[0] if args else kwargs[argument]})

    return method
