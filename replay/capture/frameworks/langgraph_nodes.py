"""LangGraph: each node is an agent, and so is the function of each conditional edge.

LangGraph has no middleware for nodes. It runs each as a sequence, of the node and then the writers of its
update, and that is where we step in.
"""

import copy
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config, var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_READ, CONFIG_KEY_RUNTIME, PUSH
from langgraph._internal._runnable import RunnableCallable, RunnableSeq
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import ParentCommand
from langgraph.graph._branch import BranchSpec
from langgraph.pregel._write import ChannelWrite

from replay.capture.foreign import is_decorated
from replay.capture.frameworks.langgraph_values import Commanded, Fitter, Translator, holds_message, ids_in, simplified
from replay.capture.frameworks.steps import Steps, open_step
from replay.capture.frameworks.views import Viewer
from replay.capture.patches import patched
from replay.engine.context import current, inside
from replay_store.codec import classes

_TO_NODE = "branch:to:"


@contextmanager
def capturing(steps: Steps) -> Iterator[None]:
    def sequence(original: Any) -> Any:
        def run(self: Any, *args: Any, **kwargs: Any) -> Any:
            if current() is not None and any(map(ChannelWrite.is_writer, self.steps)):
                self = _with_steps(steps, self)
            return original(self, *args, **kwargs)

        return run

    with ExitStack() as stack:
        for method in ("invoke", "ainvoke", "stream", "astream"):
            stack.enter_context(patched(RunnableSeq, method, sequence))
        stack.enter_context(patched(BaseTool, "run", partial(_tool_run, steps)))
        stack.enter_context(patched(BaseTool, "arun", partial(_tool_arun, steps)))
        yield


def _with_steps(steps: Steps, sequence: Any) -> Any:
    # A node that is itself a chain has been flattened into the sequence.
    work = [each for each in sequence.steps if not ChannelWrite.is_writer(each)]
    writers = [_routing(steps, each) for each in sequence.steps if ChannelWrite.is_writer(each)]
    sequence = copy.copy(sequence)
    sequence.steps = writers
    if work:
        sequence.steps = [_recorded(steps, work[0] if len(work) == 1 else RunnableSeq(*work), None), *writers]
    return sequence


def _routing(steps: Steps, writer: Any) -> Any:
    branch = getattr(getattr(writer, "func", None), "__self__", None)
    if not isinstance(branch, BranchSpec):
        return writer
    branch, writer = branch._replace(path=_recorded(steps, branch.path, branch)), copy.copy(writer)
    writer.func, writer.afunc = branch._route, branch._aroute
    return writer


def _function_of(runnable: Any) -> Callable[..., Any] | None:
    """The user's function, if the runnable is no more than that."""
    return runnable.func or runnable.afunc if type(runnable) is RunnableCallable else None


def _recorded(steps: Steps, runnable: Any, branch: Any) -> Any:
    if is_decorated(_function_of(runnable)):
        return runnable

    def call(state: Any, config: RunnableConfig) -> Any:
        visit = _Visit(steps, runnable, branch, state, config)

        def body() -> Any:
            try:
                with visit.running() as given:
                    return visit.show(runnable.invoke(visit.own_state, given))
            except ParentCommand as raised:
                return visit.show(raised)

        with visit.lane():
            return visit.deliver(visit.step(body))

    async def acall(state: Any, config: RunnableConfig) -> Any:
        visit = _Visit(steps, runnable, branch, state, config)

        async def body() -> Any:
            try:
                with visit.running() as given:
                    return visit.show(await runnable.ainvoke(visit.own_state, given))
            except ParentCommand as raised:
                return visit.show(raised)

        with visit.lane():
            return visit.deliver(await visit.step(body))

    return RunnableCallable(call, acall, trace=False, recurse=False)


class _Visit:
    """One call of a node, or of a router if there is a `branch`."""

    def __init__(self, steps: Steps, runnable: Any, branch: Any, state: Any, config: Any) -> None:
        self._steps, self._runnable, self._branch, self._state, self._config = steps, runnable, branch, state, config
        # Setting a key of its state changes nothing outside a node, so it should not count as a change.
        self.own_state = copy.copy(state) if type(state) is dict else state
        self._translator = Translator(ids_in(state))
        self._ran: tuple[Any, Any] | None = None

    def lane(self) -> Any:
        """Sends with equal arguments are told apart by their order, whichever thread starts first."""
        frame, path = current(), self._config["metadata"].get("langgraph_path", ())
        if frame is None or frame.hidden or path[:1] != (PUSH,) or not isinstance(path[1], int):
            return nullcontext()
        return inside(frame.branch(path[1] + 1))

    def step(self, body: Callable[[], Any]) -> Any:
        name, function = self._config["metadata"]["langgraph_node"], _function_of(self._runnable)
        if self._branch is not None:
            name = self._runnable.name or f"after_{name.strip('_')}"
        viewer = Viewer(simplified)
        shown = viewer.view(self._state)
        options: dict[str, Any] = {"accept": self._accept, "source": function, "view": lambda _: {"state": shown}}
        if self._is_tool(name, function):
            return self._steps.tool(name, body, {}, {"state": self._state}, ambient=_ambient(self._config), **options)
        options |= {"watched": ("state",), "role": self._branch and "router"}
        rerun = function is None or not viewer.complete or self._has_other_inputs(function)
        return self._steps.agent(name, body, {"state": self._state}, rerun=rerun, **options)

    def _is_tool(self, name: str, function: Callable[..., Any] | None) -> bool:
        """A node may bear the name of the tool that it runs, and then the effect is that tool's."""
        if isinstance(self._runnable, BaseTool) or hasattr(self._runnable, "tools_by_name"):
            return False
        return self._steps.is_said_to_write(name) or (function is not None and self._steps.is_named_as_tool(name))

    def _has_other_inputs(self, function: Callable[..., Any]) -> bool:
        """Whether it may read or write more than its state: a store, a resumed interrupt, a custom stream."""
        given = self._config["configurable"]
        runtime = given[CONFIG_KEY_RUNTIME]
        ambient = (given.get(CONFIG_KEY_CHECKPOINTER), runtime.store, runtime.context)
        names = getattr(getattr(function, "__code__", None), "co_names", ())
        return bool(
            self._runnable.func_accepts
            or any(each is not None for each in ambient)
            or {"get_config", "get_stream_writer", "interrupt"}.intersection(names)
        )

    @contextmanager
    def running(self) -> Iterator[Any]:
        """Gives the node's config. A target's tokens are not streamed: the reader gets its message, once replaced."""
        step, config = open_step(), self._config
        if step is not None and step.is_target and step.kept_nothing_when_recorded:
            config = config | {"tags": [*config.get("tags", ()), TAG_NOSTREAM]}
        token = var_child_runnable_config.set(config)
        try:
            yield config
        finally:
            var_child_runnable_config.reset(token)

    def _streams_past_reply(self, reply: Any) -> bool:
        """Whether the program is sent tokens for which no message of the reply could stand."""
        readers = {type(each).__name__ for each in getattr(self._config.get("callbacks"), "handlers", ())}
        if readers & {"_AstreamEventsCallbackHandler", "LogStreamCallbackHandler"}:
            return True
        return any(name.startswith("StreamMessagesHandler") for name in readers) and not holds_message(reply)

    def show(self, result: Any) -> Any:
        """A command for the parent graph travels as an exception. It is the node's reply all the same."""
        shown = self._translator.node_reply(result.args[0] if isinstance(result, ParentCommand) else result)
        self._ran = shown, result
        if (step := open_step()) is not None and step.streamed_inside:
            step.note_kept_reply(self._streams_past_reply(shown))
        return shown

    def deliver(self, reply: Any) -> Any:
        shown, result = self._ran or (self, None)
        if isinstance(result, ParentCommand):
            if reply is not shown:
                result.args = (replace(self._translator.real(reply), graph=result.args[0].graph),)
            raise result
        return result if reply is shown else self._translator.real(reply)

    def _accept(self, given: Any, like: Any) -> Any:
        channels = list(self._config["configurable"][CONFIG_KEY_READ].args[1])
        nodes = [name.removeprefix(_TO_NODE) for name in channels if name.startswith(_TO_NODE)]
        keys = [name for name in channels if ":" not in name and not name.startswith("__")]
        state = self._state
        if shape := classes.shape_of(type(state)):
            state = classes.take_apart(state, shape)["v"]
        fitter = Fitter(keys, [*nodes, "__end__"], self._translator.shown(state) if type(state) is dict else {})
        given = self._translator.node_reply(given)  # An oracle gives real messages and commands.
        if self._branch is None:
            return fitter.reply(given, like)
        if self._branch.ends and not _holds_send(given):
            fitter.destinations = list(self._branch.ends)
        return fitter.route(given, like)


def _holds_send(route: Any) -> bool:
    return isinstance(route, dict) or (isinstance(route, list) and any(map(_holds_send, route)))


def _ambient(config: Any) -> Any:
    """What the program has put in the config, the context and an in-memory store."""
    given = ensure_config(config)["configurable"]
    runtime = given.get(CONFIG_KEY_RUNTIME)
    held = getattr(runtime and runtime.store, "_data", {})
    return [
        {name: value for name, value in given.items() if not name.startswith(("__", "checkpoint", "thread_id"))},
        runtime and runtime.context,
        [(place, key, item.value) for place, items in list(held.items()) for key, item in list(items.items())],
    ]


class _ToolCall:
    def __init__(self, steps: Steps, tool: Any, given: Any, options: dict[str, Any]) -> None:
        self._steps, self._tool = steps, tool
        self._arguments = dict(given) if isinstance(given, dict) else {"input": given}
        self._call_id = options.get("tool_call_id") or ""
        self._translator = Translator([self._call_id, *ids_in(self._arguments)])
        self._ran: tuple[Any, Any] = (self, None)
        self._config = options.get("config")

    @staticmethod
    def function_of(tool: Any) -> Any:
        return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run

    def step(self, body: Callable[[], Any]) -> Any:
        runtimes = [name for name, value in self._arguments.items() if type(value).__name__ == "ToolRuntime"]
        shared = {}
        for name in runtimes:
            runtime = self._arguments.pop(name)
            shared = {"state": runtime.state, "context": runtime.context}
        options = {"source": self.function_of(self._tool), "accept": self._accept, "view": Viewer(simplified).view}
        return self._steps.tool(
            self._tool.name, body, self._arguments, shared, ambient=_ambient(self._config), **options
        )

    def show(self, result: Any) -> Any:
        self._ran = self._translator.shown(result), result
        return self._ran[0]

    def deliver(self, reply: Any) -> Any:
        return self._ran[1] if reply is self._ran[0] else self._translator.real(reply)

    def _accept(self, given: Any, like: Any) -> Any:
        fitter, given = Fitter((), None, {}), self._translator.shown(given)
        if isinstance(like, Commanded):
            return fitter.reply(given, like)
        if self._call_id:
            like = like or self._translator.shown(ToolMessage("", tool_call_id=self._call_id, name=self._tool.name))
            if not isinstance(given, str) and not (isinstance(given, dict) and given.get("role") == "tool"):
                given = json.dumps(given, ensure_ascii=False, default=str)
        return fitter.value(given, like, "$")


def _tool_run(steps: Steps, original: Any) -> Any:
    def run(tool: Any, tool_input: Any, *args: Any, **options: Any) -> Any:
        if current() is None or is_decorated(_ToolCall.function_of(tool)):
            return original(tool, tool_input, *args, **options)
        call = _ToolCall(steps, tool, tool_input, options)
        return call.deliver(call.step(lambda: call.show(original(tool, tool_input, *args, **options))))

    return run


def _tool_arun(steps: Steps, original: Any) -> Any:
    async def arun(tool: Any, tool_input: Any, *args: Any, **options: Any) -> Any:
        if current() is None or is_decorated(_ToolCall.function_of(tool)):
            return await original(tool, tool_input, *args, **options)
        call = _ToolCall(steps, tool, tool_input, options)

        async def body() -> Any:
            return call.show(await original(tool, tool_input, *args, **options))

        return call.deliver(await call.step(body))

    return arun
