"""What trials have shown, frozen. It is all that the verdict rule may look at.

A trial has *turned* if it had the other outcome than the recording: it passed where that failed, or the reverse.
"""

from enum import Enum, auto
from typing import final

from msgspec import Struct


class Concern(Enum):
    # What ends a comparison.
    DRY_RUN = auto()
    BUDGET = auto()
    BLOCKED = auto()
    VOID = auto()
    NO_CHECK = auto()
    UNGRADED = auto()
    NO_SUBSTITUTE = auto()
    NO_REPLY = auto()
    INSIDE_OPAQUE = auto()
    INSIDE_IRREVERSIBLE = auto()
    NOT_REROUTED = auto()
    OTHER_PATH = auto()
    ENDED_EARLY = auto()
    UNSTEADY_START = auto()

    # Trouble: why a substitute may have had no fair chance.
    DIED = auto()
    NEW_ERROR = auto()
    STAND_IN = auto()
    STALE_OBJECT = auto()
    SKIPPED_WRITER = auto()
    WROTE_THROUGH_TOOL = auto()
    WROTE_VARIABLE = auto()
    WROTE_FILE = auto()
    KEPT_IN_SELF = auto()
    CHANGED_ARGUMENTS = auto()

    # Bias: why a trial may have turned whatever the substitute was.
    FIRED_IN_ONE_ARM = auto()
    IDLE_SUBSTITUTE = auto()
    ONLY_THE_CHECK = auto()
    OUTAGE_IS_OVER = auto()
    DATA_DRIFTED = auto()
    OLD_CODE_FAILS = auto()


@final
class Doubt(Struct, frozen=True):
    """A concern, with the facts that its explanation needs."""

    concern: Concern
    name: str = ""
    """Of the step that it is about."""
    detail: str = ""
    run: int = 0
    other: tuple[int, str] | None = None
    """The number and name of a step to swap instead."""


class Pair(Struct, frozen=True):
    substitute: bool
    """Whether that trial turned."""
    control: bool | None = None
    """None if it had no control."""
    trouble: Doubt | None = None
    bias: Doubt | None = None


class RunEvidence(Struct, frozen=True, kw_only=True):
    pairs: tuple[Pair, ...] = ()
    exact: bool = False
    """The system is deterministic, so its first pair says all."""
    repeats: int = 1
    """How often a deterministic system must turn."""
    chance: float | None = None
    """Where no control rolls all the dice that the substitute does: how often luck might turn a trial."""
    audited: bool = True
    """No reused step is left that might have answered otherwise."""
    stopped: Doubt | None = None
    dropped_out: bool = False
    """It was stopped by one of its pairs, and so perhaps by how that pair was going."""


class Evidence(Struct, frozen=True):
    runs: tuple[RunEvidence, ...]
    stopped: Doubt | None = None
    """What ended them all."""

    @property
    def sound(self) -> list[RunEvidence]:
        return [run for run in self.runs if run.stopped is None]

    @property
    def exact(self) -> bool:
        return bool(self.sound) and all(run.exact for run in self.sound)
