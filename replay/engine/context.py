"""Where in which run the current code is."""

import itertools
import os
from collections.abc import Hashable
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal

from replay.engine.calls.handle import StepHandle
from replay.engine.definitions import Definition, arguments_for
from replay_store.errors import ReplayError

if TYPE_CHECKING:
    from replay.engine.calls.steps import OpenStep
    from replay.engine.calls.usage import Usage
    from replay.engine.session import Session
    from replay_store.records import StopKind

Caller = Literal["check", "oracle", "helper", "user", "program"]
"""Whose code runs in a hidden frame."""

INSIDE_REPLAY = "REPLAY_INSIDE_REPLAY"
"""Set while a replay runs, so that processes which the program starts fire nothing either. It names a folder, in
which such a process leaves word of what it was asked to do."""


class Stop(BaseException):
    """Ends a run. Not an Exception, so that a program which catches those does not carry on."""

    def __init__(self, kind: "StopKind", reason: str) -> None:
        super().__init__(kind, reason)
        self.kind: StopKind = kind
        self.reason = reason

    def __str__(self) -> str:
        return self.reason


def _tell_parent(what: str, text: str) -> None:
    with suppress(OSError, KeyError), open(f"{os.environ[INSIDE_REPLAY]}/.{what}", "w") as note:
        note.write(text)


class Frame:
    """One thread or task inside one step, or at the top of a run."""

    __slots__ = ("_spawned", "hidden", "lane", "session", "step", "usage", "whose", "within")

    def __init__(
        self,
        session: "Session | None",
        step: "OpenStep | None" = None,
        lane: str = "",
        hidden: bool = False,
        within: Definition | None = None,
        whose: Caller = "program",
        usage: "Usage | None" = None,
    ) -> None:
        self.session = session
        self.step = step
        self.lane = lane
        self.hidden = hidden
        self.within = within
        """The innermost function whose call went unrecorded."""
        self.whose = whose
        self.usage = usage
        """In a hidden frame: the tokens of the model call around it, which has been counted."""
        self._spawned = itertools.count(1)

    def spawn(self) -> "Frame":
        """The frame of a new thread or task. Its lane is the same in each replay, however they are scheduled."""
        lane = f"{self.lane}.{next(self._spawned)}"
        return Frame(self.session, self.step, lane, self.hidden, self.within, self.whose, self.usage)

    def branch(self, number: int) -> "Frame":
        """The frame of parallel work that a framework has numbered itself."""
        return Frame(self.session, self.step, f"{self.lane}.{number}")

    @property
    def handle(self) -> StepHandle | None:
        """Its step, for code outside the engine."""
        return None if self.step is None else StepHandle(self.step)

    def stop(self, kind: "StopKind", reason: str) -> Stop:
        """Stop its run from here. Gives what to raise."""
        assert self.session is not None
        return self.session.stop(kind, reason, self.step)

    def reframed(self, request: Any) -> Any:
        """What a model is asked here, reworded, if a challenge calls for that and it has prose. Else None."""
        if self.session is None or (rewording := self.session.plan.rewording) is None:
            return None
        step = None if self.hidden else self.step
        is_worn = step is not None and step.definition.kind == "model" and step.call.digest in rewording.worn
        if not (is_worn or (rewording.for_check and self.whose == "check")):
            return None
        from replay.values.rewording import reframed

        if (changed := reframed(request, f"{rewording.seed}/{step and step.number}")) is request:
            return None
        self.session.note_reworded(request=True)
        return changed

    def reframed_arguments(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], *, lists: bool
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The same for a model function's texts and, with `lists`, its conversations, which are then copies."""

        def each(value: Any) -> Any:
            return ((type(value) is str or (lists and type(value) is list)) and self.reframed(value)) or value

        return tuple(map(each, args)), {name: each(value) for name, value in kwargs.items()}

    def note_outage(self, request: Hashable, what: str | None) -> None:
        """For a request that is no step's. None if it was served."""
        if self.session is not None:
            self.session.side_calls.note_outage(self, request, what)

    def permit(self, definition: Definition, why: str) -> None:
        """Stop its run, unless this function may really run here."""
        assert self.session is not None
        self.session.permit(definition, definition.label, self.step, why)

    def hide(self, whose: Caller | None = None) -> "Frame":
        """The frame of code that leaves no steps. With `whose`, that code is no part of the call around it."""
        if whose is not None:
            return Frame(self.session, self.step, self.lane, True, whose=whose)
        step, usage = self.step, self.usage
        if not self.hidden and step is not None and step.definition.kind == "model":
            usage = step.usage
        return Frame(self.session, step, self.lane, True, self.within, self.whose, usage)

    def counting(self, usage: "Usage") -> "Frame":
        """The frame inside a model call that goes unrecorded."""
        return Frame(self.session, self.step, self.lane, True, self.within, self.whose, usage)

    def passing(self, definition: Definition) -> "Frame":
        """The frame inside a call that goes unrecorded."""
        return Frame(self.session, self.step, self.lane, self.hidden, definition, self.whose, self.usage)

    def lets_through(self, definition: Definition) -> bool:
        """Whether this call goes unrecorded. In a replay, an irreversible one is stopped even so."""
        if self.session is not None:
            return self.session.lets_through(self, definition)
        if definition.effect == "irreversible" and definition.stand_in is None:
            reason = f"{definition.label} is irreversible, so it was not fired in a process that the run started."
            _tell_parent("blocked", reason)
            raise ReplayError(reason)  # Not a Stop, which would kill a pool's process and hang its owner.
        if definition.kind in ("model", "tool"):
            _tell_parent("unrecorded", definition.label)
        return True

    def call_unrecorded(self, definition: Definition, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Make a call that was let through."""
        if definition.kind == "model" and self.session is not None:
            return self.session.side_calls.make(self.passing(definition), definition, args, kwargs)
        stand_in = definition.stand_in
        if stand_in is None or (self.session is not None and self.session.plan.fire):
            return definition.function(*args, **kwargs)
        return stand_in(*arguments_for(stand_in, definition, args), **kwargs)


variable: ContextVar[Frame | None] = ContextVar("replay_frame", default=None)

fallback: Frame | None = Frame(None, hidden=True) if INSIDE_REPLAY in os.environ else None
"""The frame of threads that have none. Set only where the whole process belongs to one run."""


def current() -> Frame | None:
    return variable.get() or fallback


class inside:
    """A block that runs in this frame."""

    __slots__ = ("_frame", "_previous")

    def __init__(self, frame: Frame | None) -> None:
        self._frame = frame

    def __enter__(self) -> None:
        self._previous = variable.get()
        variable.set(self._frame)

    def __exit__(self, *_: object) -> None:
        variable.set(self._previous)  # Not `reset`: a generator may be closed from another context.


def _leave_run() -> None:
    """A forked child must not write to its parent's connection."""
    global fallback
    variable.set(None)
    fallback = Frame(None, hidden=True) if INSIDE_REPLAY in os.environ else None


os.register_at_fork(after_in_child=_leave_run)
