"""What came of testing a suspect, or several together."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from replay.causes.blame.suspects import Suspect
from replay.causes.results import SwapResult, Tried, TriedVerdict
from replay.labels.annotate import agent_of
from replay.stats.sequential import Tally
from replay.trials.arms import Observed, passes_in
from replay_store.records import Step

Group = tuple[Suspect, ...]
_SET_ASIDE = "It was in an earlier swap of this step, which gave no verdict."


@dataclass(frozen=True)
class Test:
    group: Group
    tried: Tried
    pairs: Sequence[Observed] = ()
    reworded: Sequence[Observed] = ()
    swap: SwapResult | None = None
    warnings: Sequence[str] = ()
    """Of its trials."""
    stopped: bool = False
    lacks_pairs: bool = False
    """Nothing else stood in the way of a verdict."""
    earlier: "tuple[Test, ...]" = ()
    """Swaps of the same group that lacked pairs. None of their trials counts in this one."""

    @property
    def step(self) -> Step:
        return self.group[0].step

    @property
    def fixes(self) -> bool:
        return self.tried.verdict == "fixes"

    @property
    def is_cleared(self) -> bool:
        return self.tried.verdict in ("does_not_fix", "agrees")

    @property
    def tally(self) -> Tally:
        return Tally(self.tried.pairs, self.tried.substitute_passes, self.tried.control_passes)

    @property
    def every_pair(self) -> list[Observed]:
        """Reworded or not, in the earlier swaps too."""
        return [each for test in (*self.earlier, self) for each in (*test.pairs, *test.reworded)]

    @property
    def history(self) -> str:
        """A sentence, if there were earlier swaps."""
        pairs, substitute, control = passes_in(self.every_pair)
        swaps = f"{self.step.name} (step {self.step.step}) was swapped {len(self.earlier) + 1} times"
        return f"{swaps}; in all, {substitute} of {pairs} pass with it, {control} without." * bool(self.earlier)

    def after(self, last: "Test") -> "Test":
        """With the swap that came before it."""
        test = dataclasses.replace(self, earlier=(*last.earlier, last))
        set_aside = (replace(each, counted=False, note=each.note or _SET_ASIDE) for each in last.tried.trials)
        reason, trials = f"{self.tried.reason} {test.history}", [*set_aside, *self.tried.trials]
        return dataclasses.replace(test, tried=replace(self.tried, reason=reason, trials=trials))

    def counterparts(self, step: Step) -> list[Step]:
        """What became of a recorded step in the substitute trials."""
        return [each for seen, _, _ in self.pairs for each in seen.steps if each.opening.source == step.step]

    @staticmethod
    def without_pairs(group: Group, verdict: TriedVerdict, reason: str, **more: Any) -> "Test":
        return Test(group, tried_of(group, verdict, reason, **more))


def tried_of(group: Group, verdict: TriedVerdict, reason: str, **more: Any) -> Tried:
    first, *others = (suspect.step for suspect in group)
    together = [step.step for step in others]
    return Tried(
        step=first.step,
        agent=agent_of(first),
        name=first.name,
        together=together,
        verdict=verdict,
        reason=reason,
        **more,
    )
