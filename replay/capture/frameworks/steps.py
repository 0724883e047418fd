"""How an adapter makes a step of an agent or a tool.

A step's output is what a user would write in its place: text, or typed output. The adapter keeps the
framework's own object aside, and rebuilds that only if the step hands back something else.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from fnmatch import fnmatchcase
from typing import Any

from replay.capture.foreign import Foreign
from replay.capture.frameworks.instrument import Declarations
from replay.capture.frameworks.views import view
from replay.engine.calls.handle import StepHandle
from replay.engine.context import Frame, current
from replay.engine.wrappers import wrap
from replay_store.codec.plain import plain_value


class Steps:
    def __init__(self, declarations: Declarations) -> None:
        self._declared = declarations

    def _pattern_for(self, name: str) -> str:
        """A name goes before a pattern, and a longer pattern before a shorter."""
        effects = self._declared.effects
        return name if name in effects else max((p for p in effects if fnmatchcase(name, p)), key=len, default="*")

    def is_named_as_tool(self, name: str) -> bool:
        return name in self._declared.effects

    def is_said_to_write(self, name: str) -> bool:
        """By its name or a pattern. A lone `*` is meant for tools only."""
        pattern = self._pattern_for(name)
        return pattern != "*" and self._declared.effects[pattern] != "read"

    def agent(self, name: str, body: Callable[[], Any], brief: dict[str, Any], **options: Any) -> Any:
        """Call `body` as an agent. An oracle gets the values of `brief` by position.

        Unless told otherwise it runs again in each replay, as the framework needs what it does on the way.
        """
        options.setdefault("rerun", True)
        options.setdefault("view", view)
        options["role"] = self._declared.roles.get(name, options.get("role"))
        function = _taking(body, list(brief))
        return wrap(Foreign("agent", function, name, ignore=self._declared.ignore, **options))(*brief.values())

    def tool(
        self,
        name: str,
        body: Callable[[], Any],
        arguments: dict[str, Any],
        shared: dict[str, Any] | None = None,
        **options: Any,
    ) -> Any:
        """Call `body` as a tool. An oracle gets `arguments` by name.

        `shared` is what the framework lets it read and change besides. That is part of its match, and what it
        changed there is changed again when it is reused.
        """
        shared = {f"{k}_" if k in arguments else k: v for k, v in (shared or {}).items() if v is not None}
        show = options.pop("view", view)

        def with_shared(given: dict[str, Any]) -> Any:
            given |= shared  # In place: the engine looks here for the watched arguments.
            return show(given)

        definition = Foreign(
            "tool",
            _taking(body, None),
            name,
            declared_effect=self._declared.effects.get(self._pattern_for(name), "irreversible"),
            ignore=self._declared.ignore,
            view=with_shared,
            watched=tuple(shared),
            declaring=f'declare it with replay.instrument(..., effects={{"{name}": "read"}})',
            **options,
        )
        return wrap(definition)(**arguments)

    async def open_agent(self, name: str, brief: dict[str, Any], **options: Any) -> "AgentStep":
        """Begin an agent's step whose work is not one call."""
        agent_step = AgentStep()
        await agent_step.open(self.agent(name, agent_step.body, brief, **options))
        return agent_step


def _taking(body: Callable[[], Any], names: list[str] | None) -> Callable[..., Any]:
    """`body`, as a function of these parameters, or of any keywords."""

    def plain(*_: Any, **keywords: Any) -> Any:
        return body()

    async def coroutine(*_: Any, **keywords: Any) -> Any:
        return await body()

    function: Any = coroutine if inspect.iscoroutinefunction(body) else plain
    sort = inspect.Parameter.VAR_KEYWORD if names is None else inspect.Parameter.POSITIONAL_ONLY
    function.__signature__ = inspect.Signature([inspect.Parameter(name, sort) for name in names or ["_keywords"]])
    return function  # type: ignore[no-any-return]


class AgentStep:
    """A step that stays open, in a task of its own, while the framework does the agent's work in `frame`."""

    frame: Frame

    def __init__(self) -> None:
        self._entered: asyncio.Future[Frame | None] = asyncio.get_running_loop().create_future()
        self._outcome: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    async def body(self) -> Any:
        self._entered.set_result(current())
        return await self._outcome

    async def open(self, call: Awaitable[Any]) -> None:
        self._task = asyncio.ensure_future(call)
        try:
            await asyncio.wait([self._entered, self._task], return_when=asyncio.FIRST_COMPLETED)
        except BaseException:
            self._task.cancel()
            raise
        if not self._entered.done():
            self._task.result()  # The run was stopped.
        frame = self._entered.result()
        assert frame is not None
        self.frame = frame

    @property
    def is_open(self) -> bool:
        return not self._outcome.done()

    @property
    def is_target(self) -> bool:
        return (step := self.frame.handle) is not None and step.is_target

    def note_kept_reply(self, kept: bool = True) -> None:
        if (step := self.frame.handle) is not None:
            step.note_kept_reply(kept)

    async def close(self, reply: Any) -> Any:
        """Gives the reply, or its substitute."""
        self._outcome.set_result(reply)
        return await self._task

    async def fail(self, error: BaseException) -> Any:
        """Raises the error, unless the step has a substitute."""
        if isinstance(error, asyncio.CancelledError | GeneratorExit | KeyboardInterrupt | SystemExit):
            self.abandon()
            raise error
        self._outcome.set_exception(error)
        return await self._task

    def abandon(self) -> None:
        self._outcome.cancel()


def is_recording() -> bool:
    frame = current()
    return frame is not None and frame.session is not None and not frame.hidden and not frame.session.closed


def open_step() -> StepHandle | None:
    frame = current()
    return frame.handle if frame is not None and is_recording() else None


def reads_the_same(a: Any, b: Any) -> bool:
    return a is b or plain_value(a) == plain_value(b)
