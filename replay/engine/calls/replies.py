"""How a call ended, held as a value."""

from typing import Any, final

from msgspec import Struct


@final
class Reply(Struct, frozen=True):
    value: Any = None
    error: BaseException | None = None
    done: bool = False
    """For a generator: it has returned, and `value` is what it returned."""

    @property
    def is_last(self) -> bool:
        return self.done or self.error is not None

    def deliver(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value
