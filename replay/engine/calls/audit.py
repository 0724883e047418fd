"""The cheap way to audit a model function that only sends one request and returns what came back.

Such a body is run up to its request. If that is the recorded one, the recorded reply stands, and nothing is sent.
"""

import json
from typing import TYPE_CHECKING, Any, final

from replay.values.differences import leaves
from replay_store.codec.encode import Encoded
from replay_store.codec.plain import plain

if TYPE_CHECKING:
    from replay.engine.calls.steps import OpenStep

_MOST_UNWINDINGS = 3
"""A body that swallows even these, and asks again, might do so for ever."""


class _Unwind(BaseException):
    """Not an Exception, on which a client would retry."""


@final
class Requests:
    """What the body of one model function asks of the world."""

    __slots__ = ("_digests", "_heard", "_step", "_unwound", "expected")

    def __init__(self, step: "OpenStep") -> None:
        self._step = step
        self._digests: list[str | None] = []
        self._heard = ""
        self._unwound = 0
        self.expected: str | None = None
        """Under audit: the recorded request, until the step has gone live or is reused."""

    def sending(self, digest: str | None) -> None:
        """The body is about to send a request or, with None, to do something that cannot be compared."""
        if self._step.cut_short:  # It has swallowed the refusal of its first.
            self._step.session.raise_if_stopped(self._step)
        if self.expected is not None:
            if self._unwound < _MOST_UNWINDINGS and (self._unwound or digest == self.expected):
                self._unwound += 1
                raise _Unwind
            self._go_live()
        self._digests.append(digest)

    def heard(self, response: str) -> None:
        self._heard = response

    def settle(self, error: BaseException | None) -> bool:
        """The body has ended, or given an item. True if the step is reused after all, whatever the body gave."""
        if self.expected is None or self._step.cut_short:
            return False
        if not self._unwound:
            if error is None or isinstance(error, Exception):
                self._go_live()
            return False
        if not (error is None or isinstance(error, Exception | _Unwind | BaseExceptionGroup)):
            return False  # It was cancelled or stopped on its way out.
        self.expected = None
        self._step.pass_audit()
        return True

    def _go_live(self) -> None:
        self.expected = None
        self._step.fail_audit()

    def only_one(self, output: Encoded | None) -> str | None:
        """The digest of its request, if it sent just one and its reply holds nothing that the response does not."""
        if len(self._digests) != 1 or self._digests[0] is None or output is None:
            return None
        return self._digests[0] if all(map(self._was_heard, set(leaves(plain(output.tree))))) else None

    def _was_heard(self, leaf: Any) -> bool:
        if leaf is None or isinstance(leaf, bool):
            return True
        text = str(leaf).removesuffix(".0") if isinstance(leaf, float) else str(leaf)
        return text in self._heard or json.dumps(text, ensure_ascii=False)[1:-1] in self._heard
