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
    """Swaps of the same group that lacked pairs. None of their trials counts towards its verdict."""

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
        """A sentence, if more than one swap had pairs."""
        swaps = sum(bool(test.pairs) for test in (*self.earlier, self))
        pairs, substitute, control = passes_in(self.every_pair)
        what = f"{self.step.name} (step {self.step.step}) was swapped {swaps} times"
        return f"{what}; in all, {substitute} of {pairs} pass with it, {control} without." * (swaps > 1)

    def after(self, last: "Test") -> "Test":
        """With the swap that came before it. A fix rests on its own pairs; anything else shows them all."""
        test = dataclasses.replace(self, earlier=(*last.earlier, last), warnings=[*last.warnings, *self.warnings])
        tried, before = replace(self.tried, reason=f"{self.tried.reason} {test.history}".strip()), last.tried.trials
        if self.fixes:
            before = [replace(each, counted=False, note=each.note or _SET_ASIDE) for each in before]
        else:
            pairs, substitute, control = passes_in(test.every_pair)
            tried = replace(tried, pairs=pairs, substitute_passes=substitute, control_passes=control)
        return dataclasses.replace(test, tried=replace(tried, trials=[*before, *tried.trials]))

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
