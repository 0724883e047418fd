"""A conversation is one run, in which each call of the system is a step of the kind `turn`.

Its input is the list of those calls' arguments. It ends as its latest turn did, and the check grades that turn.
"""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from replay.engine.calls.replies import Reply
from replay.engine.calls.styles import ASYNC, SYNC, Style, collect, drive
from replay.engine.context import inside
from replay.engine.definitions import Definition
from replay.engine.session import Session
from replay.engine.systems import System
from replay.engine.wrappers import wrap
from replay.values.rewording import joined
from replay_store.codec.decode import decode
from replay_store.codec.encode import encode_result
from replay_store.codec.exceptions import summary
from replay_store.records import StopKind

_MOST_TURNS = 2
"""With a simulated user, in times the recorded number."""


@dataclass(frozen=True)
class Turn:
    """One that is over, as a simulated user is told of it."""

    input: dict[str, Any]
    output: Any
    error: str | None = None


def name_of_turn(number: int) -> str:
    """Its number is in its name, so that it is paired with its recorded counterpart whatever the user says."""
    return f"turn {number}"


def as_turn(system: System, number: int) -> Callable[..., Any]:
    turn: Callable[..., Any] = wrap(Definition("agent", system.function, name_of_turn(number), rerun=True, turn=True))
    return turn


class Conversation:
    """Plays all the turns of a run that a command has started."""

    def __init__(self, session: Session, system: System, recorded: list[dict[str, Any]]) -> None:
        self._session, self._system, self._recorded = session, system, recorded
        self.turns: list[Turn] = []
        playback = session.playback
        self._played = {s.name: s for s in playback.tree.children.get(None, ()) if s.kind == "turn"} if playback else {}
        if playback and playback.run.purpose == "trial" and playback.ended:  # Its turns may not be those of its input.
            self._recorded = [decode(playback.store.tree(step.input)) for step in self._played.values()]
        self._replaced: list[tuple[Any, Any]] = []
        """Earlier replies that are not the recorded ones, each after that one. Both are encoded."""

    def play(self) -> Any:
        """Gives the last reply, or raises its error. An earlier error ends only its turn, as in a server."""
        function = self._system.function
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            return asyncio.run(self._play(ASYNC)).deliver()
        return drive(self._play(SYNC)).deliver()

    async def _play(self, style: Style) -> Reply:
        reply = Reply()
        for number in range(1, 1 + len(self._recorded) * (_MOST_TURNS if self._session.plan.user else 1)):
            if (given := await self._message(style, number)) is None:
                break
            self._set_clock(number)
            reply = await self._take(style, number, given)
            if not (reply.error is None or isinstance(reply.error, Exception)):
                break
            self.turns.append(Turn(given, reply.value, None if reply.error is None else summary(reply.error)))
            self._note_reply(number, reply)
        return reply

    def _note_reply(self, number: int, reply: Reply) -> None:
        playback, step = self._session.playback, self._played.get(name_of_turn(number))
        if playback and step and step.end and step.end.error is None and reply.error is None:
            was, now = playback.store.tree(step.end.output), encode_result(reply.value).tree
            if step.opening.stream and (text := joined(was)) is not None:
                was, now = text, joined(now)
            if was and was != now:
                self._replaced.append((was, now))

    def _with_todays_replies(self, recorded: dict[str, Any]) -> dict[str, Any]:
        """A client that keeps the history sends the earlier replies back, inside a list or an object."""

        def renewed(part: Any) -> Any:
            if found := [now for was, now in self._replaced if part == was]:
                return found[-1]
            return within(part)

        def within(part: Any) -> Any:
            if isinstance(part, dict):
                return {name: renewed(each) for name, each in part.items()}
            return list(map(renewed, part)) if isinstance(part, list) else part

        trees = {name: encode_result(value).tree for name, value in recorded.items()} if self._replaced else {}
        return recorded | {name: decode(new) for name, tree in trees.items() if (new := within(tree)) != tree}

    async def _take(self, style: Style, number: int, given: dict[str, Any]) -> Reply:
        def call() -> Any:
            bound = self._system.arguments_for(given)
            result = as_turn(self._system, number)(*bound.args, **bound.kwargs)
            if inspect.isasyncgen(result):
                return collect(result)
            return list(result) if inspect.isgenerator(result) else result

        return await style.run(call)

    def _set_clock(self, number: int) -> None:
        if (clock := self._session.clock) and (step := self._played.get(name_of_turn(number))):
            travelled = step.end and step.end.closing.clock
            clock.advance(travelled - (step.seconds or 0) if travelled else step.started_at)

    # A simulated user

    async def _message(self, style: Style, number: int) -> dict[str, Any] | None:
        session, user = self._session, self._session.plan.user
        recorded = self._with_todays_replies(self._recorded[number - 1]) if number <= len(self._recorded) else None
        if user is None or number <= user.after:
            return recorded
        try:
            with inside(session.root.hide("user")):
                said = await style.settle(session.oracles[user.function](list(self.turns), recorded))
            return None if said is None else self._as_arguments(said, recorded or self.turns[-1].input)
        except Exception as error:
            kind: StopKind = "outage" if session.is_new_outage(error) else "input"
            raise session.stop(kind, f"The user {user.function} failed: {summary(error)}") from None

    def _as_arguments(self, said: Any, like: dict[str, Any]) -> dict[str, Any]:
        if isinstance(said, Mapping):
            self._system.arguments_for(given := like | dict(said))
            return given
        texts = [name for name, value in like.items() if isinstance(value, str) and name != self._system.session]
        if not isinstance(said, str) or len(texts) != 1:
            raise TypeError(f"it gave {said!r:.80}, and must give None or a dict with some of: {', '.join(like)}")
        return like | {texts[0]: said}
