"""What the three estimators say of one agent, and in words where they part."""

from typing import Literal

from msgspec import Struct

from replay.wording import count

GOOD_SCORE = 0.8


class SwapFindings(Struct, frozen=True, kw_only=True):
    """Failed runs, each in one of the first four lists, by the best that a swap of this agent did."""

    fixes: list[int] = []
    fixes_pooled: list[int] = []
    """Runs with no verdict of their own, in a batch that it fixes."""
    does_not_fix: list[int] = []
    inconclusive: list[int] = []
    earliest: list[int] = []
    """The fixed runs, less those `leaked` and those that a swap of another agent's earlier reply fixes too."""
    leaked: list[int] = []
    """The fixed runs in which every substitute that worked held the expected answer, and that `blame` has not
    traced to this agent."""


class AgentEstimates(Struct, frozen=True, kw_only=True):
    agent: str
    role: str | None
    score: float | None = None
    score_interval: tuple[float, float] | None = None
    score_on_causes: float | None = None
    """The judge's mean for just the replies whose swap fixes a run."""
    delta: float | None = None
    delta_interval: tuple[float, float] | None = None
    delta_verdict: Literal["helps", "hurts", "inconclusive"] | None = None
    swaps: SwapFindings = SwapFindings()


class Disagreement(Struct, frozen=True):
    agent: str
    between: tuple[str, str]
    """Two of judge, ablation and swap."""
    text: str


def disagreements_of(one: AgentEstimates, everyone: list[AgentEstimates]) -> list[Disagreement]:
    """An estimator that is missing or inconclusive disagrees with nothing."""
    name, swaps, found = one.agent, one.swaps, []
    caused = count(len(swaps.earliest), "run")
    cleared = bool(swaps.does_not_fix) and not (swaps.fixes or swaps.fixes_pooled)
    scores = [each.score for each in everyone if each.score is not None]

    def add(first: str, second: str, text: str) -> None:
        found.append(Disagreement(name, (first, second), text))

    if one.score is not None:
        scored, worst = f"{name} scores {one.score:.2f}", one.score == min(scores) < max(scores)
        if swaps.earliest and (one.score if one.score_on_causes is None else one.score_on_causes) >= GOOD_SCORE:
            on_those = "" if one.score_on_causes is None else f" ({one.score_on_causes:.2f} on those very replies)"
            add(
                "judge",
                "swap",
                f"{scored}, yet replacing its reply fixes {caused}{on_those}. Trust the swaps.",
            )
        if cleared and (worst or one.score < GOOD_SCORE):
            add(
                "judge",
                "swap",
                f"{scored}{', the lowest' if worst else ''}, yet replacing its reply fixes none of "
                f"{count(len(swaps.does_not_fix), 'run')}. Its faults are mended later, or are not the only ones.",
            )
        if one.delta_verdict == "hurts" and one.score >= GOOD_SCORE:
            add("judge", "ablation", f"{scored}, yet the system does better without it. Question its job.")
        if one.delta_verdict == "helps" and one.score < GOOD_SCORE:
            add("judge", "ablation", f"{scored}, yet the system does worse without it. Improve it, and keep it.")
    if one.delta_verdict == "helps" and swaps.earliest:
        add(
            "ablation", "swap", f"{name} earns its place, yet replacing its reply fixes {caused}. Mend it, and keep it."
        )
    if one.delta_verdict == "hurts" and cleared:
        text = f"The system does better without {name}, yet no swap of it fixed a run. Its harm may lie in other runs."
        add("ablation", "swap", text)
    return found
