"""What the terminal, the page and the report say alike of a result, and the tone in which they show each verdict."""

from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from replay.inspection.diffs import StepDiff
    from replay.structure.results import SuiteResult

_TONES = {
    "good": "passed fixes helps fixed found still_passes",
    "bad": "failed error timeout breaks hurts broken same_deviation",
    "unsure": "inconclusive tentative untested skipped blocked interrupted unfinished moved luck",
    "note": "redundant complementary swapped running",
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split()}
_COLOURS = {"good": "green", "bad": "red", "unsure": "yellow", "note": "cyan", "plain": ""}


def tone(word: str | None) -> str:
    """Of a verdict, a reading or an outcome."""
    return _TONE_OF.get(word or "", "plain")


def colour(word: str | None) -> str:
    return _COLOURS[tone(word)]


def outcome(status: str, passed: bool | None) -> str:
    return status if status != "finished" else {True: "passed", False: "failed", None: "ungraded"}[passed]


def when(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M}"


def points(share: float) -> str:
    return f"{round(share * 100):+d}" if round(share * 100) else "0"


def points_span(interval: tuple[float, float]) -> str:
    return " to ".join(map(points, interval))


def effect(value: float | None, interval: tuple[float, float] | None) -> str:
    """Of a swap or a batch. Nothing, if it has no interval."""
    if value is None or interval is None:
        return ""
    return f"Effect on the pass rate: {points(value)} points (90% interval {points_span(interval)})."


def change_of(step: "StepDiff") -> str:
    if step.change == "input":
        return "another input, another reply" if step.output else "another input, the same reply"
    return {
        "same": "same",
        "output": "the same input, another reply",
        "world": "the same reply, other changes to the world",
        "removed": "no longer called",
        "added": "a new call",
    }[step.change]


def exactness(result: "SuiteResult") -> str:
    """Why a reading can be definite beside an interval that holds zero."""
    exact = result.deterministic and result.scope == "new_tasks"
    return "The system is deterministic, so the readings are exact for these tasks." if exact else ""
