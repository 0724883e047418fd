"""Locates a fault with probes, each chosen for what it tells. A poor guess here costs money, and never truth."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from replay.causes.blame.probes import Probe, Probes
from replay.causes.blame.suspects import Suspect
from replay.labels.annotate import agent_of
from replay.stats.locating import Locator, Numbers

LIKELY, SURE = 0.7, 0.9
"""The chances at which it is worth clearing the steps before a favourite, and worth swapping it."""
_PLAUSIBLE = 0.25
"""Either, once the probes have run out."""
_NO_FAULT = 0.1
_NEW_WORDING = 0.8
"""How often an earlier substitute changes the wording of a brief."""
_CARRIED = 0.8
"""How often a later reply of a passing run carries all that went right before it."""
_OVERHEAD = 0.5
"""What a probe costs besides its calls, in whole runs."""


class Fault(Enum):
    BUG = auto()
    """It is made every time, so only a substitute mends it."""
    SLIP = auto()
    """It was made once, so running the step again mends it too."""
    STUMBLE = auto()
    """It is made on one wording of the brief, so any earlier substitute mends it too."""
    LAST_OF_SEVERAL = auto()


_WEIGHTS = {Fault.BUG: 0.45, Fault.SLIP: 0.35, Fault.STUMBLE: 0.05, Fault.LAST_OF_SEVERAL: 0.15}


class Favourite(NamedTuple):
    suspect: Suspect
    alone: bool
    """Its swap should be enough."""


def most_probes(suspects: int) -> int:
    """For one favourite."""
    return 12 + 8 * math.ceil(math.log2(suspects + 1))


def odds_of(suspects: Sequence[Suspect], known: Counter[str]) -> Numbers:
    """`known` counts the causes found in other runs, by agent. One more run is imagined, with its cause anywhere."""
    names = [agent_of(each.step) for each in suspects]
    calls = Counter(names)
    return np.array([1 / len(names) + known[name] / calls[name] for name in names])


class Favourites:
    def __init__(
        self, probes: Probes, suspects: Sequence[Suspect], known: Counter[str], besides: Suspect | None = None
    ) -> None:
        """`besides` is a later step that is replaced in every probe."""
        self._probes, self._suspects, self._tree = probes, suspects, probes.lab.base.tree
        self._explanations = [(at, fault) for fault in Fault for at in range(len(suspects))]
        self._covers = [{s.step for s in [each.step, *self._tree.ancestors(each.step.step)]} for each in suspects]
        groups = [*(suspects[: at + 1] for at in range(1, len(suspects))), *([each] for each in suspects)]
        self._possible = [Probe.replacing(*group, *filter(None, [besides])) for group in groups]
        self._possible += [Probe("from", (each.step.step,)) for each in suspects if besides is None]
        prior = np.outer([_WEIGHTS[fault] for fault in Fault], odds_of(suspects, known)).ravel()
        replaced = np.array([len(probe.steps) * (probe.kind != "from") for probe in self._possible])
        self._locator = Locator(
            np.array([self._mends(probe) for probe in self._possible]),
            np.append(prior / prior.sum() * (1 - _NO_FAULT), _NO_FAULT),
            replaced,
            steady=probes.lab.exact,
        )
        starts = np.array([each.step.event for each in probes.suspects])
        live = np.array([(starts >= self._tree.steps[probe.steps[0]].event).sum() for probe in self._possible])
        self._costs = _OVERHEAD + (live + replaced) / len(starts)
        self._told = [0] * len(self._possible)
        self._left = most_probes(len(suspects))

    def _mends(self, probe: Probe) -> Numbers:
        """The chance that it does under each explanation, and then under none."""
        first = self._tree.steps[probe.steps[0]]
        touched = np.array([not covers.isdisjoint(probe.steps) for covers in self._covers])
        later = np.array([first.end is not None and each.step.event > first.end.event for each in self._suspects])
        replaces = probe.kind != "from"
        share_before = (np.cumsum(touched) - touched) / np.maximum(np.arange(len(touched)), 1)
        carried = np.maximum.accumulate(touched[::-1])[::-1] * _CARRIED * (self._probes.lab.method == "run")
        replaced = np.maximum(touched, carried) * replaces
        by_fault = {
            Fault.BUG: replaced,
            Fault.SLIP: np.maximum(replaced, touched | later),
            Fault.STUMBLE: np.maximum(replaced, later * _NEW_WORDING * replaces),
            Fault.LAST_OF_SEVERAL: touched * share_before * replaces,
        }
        return np.concatenate([*(by_fault[fault] for fault in Fault), [0.0]])

    def next(self, chance: float = SURE) -> Favourite | None:
        """The likeliest, after the probes that it takes to reach that chance. None if it is likelier that no substitute
        mends the run, or if nothing stands out."""
        while self._left > 0 and not self._is_settled(chance):
            self._left -= 1
            self._probes.make(self._possible[self._locator.most_telling(self._costs)])
        favourite, chance = max(self._chances().items(), key=lambda item: item[1])
        if favourite is None or chance < _PLAUSIBLE:
            return None
        return Favourite(self._suspects[favourite[0]], favourite[1])

    def _is_settled(self, chance: float) -> bool:
        return any(each >= (chance if favourite else SURE) for favourite, each in self._chances().items())

    def rule_out(self, favourite: Favourite, *, brittle: bool) -> None:
        """`brittle`: its recorded reply did as well once reworded, which is what a later stumble looks like."""
        self._left = most_probes(len(self._suspects))
        for number, (at, fault) in enumerate(self._explanations):
            if (self._suspects[at], fault is not Fault.LAST_OF_SEVERAL) == favourite:
                self._locator.weigh(number, 0)
            elif brittle and fault is Fault.STUMBLE:
                self._locator.weigh(number, 50)

    def likeliest_fault(self, suspect: Suspect) -> Fault:
        chances, at = self._locator.chances(), self._suspects.index(suspect)
        return max(Fault, key=lambda fault: chances[self._explanations.index((at, fault))])

    def _chances(self) -> dict[tuple[int, bool] | None, float]:
        """By position and whether it is alone. It first takes in the probes that anyone has made since it last did."""
        for number, probe in enumerate(self._possible):
            for passed in self._probes.outcomes(probe)[self._told[number] :]:
                self._locator.add(number, passed)
                self._told[number] += 1
        *each, no_fault = self._locator.chances()
        chances: dict[tuple[int, bool] | None, float] = defaultdict(float, {None: float(no_fault)})
        for (at, fault), chance in zip(self._explanations, each, strict=True):
            chances[at, fault is not Fault.LAST_OF_SEVERAL] += float(chance)
        return chances

    def by_suspect(self) -> list[tuple[Suspect, float]]:
        chances = self._chances()
        return [(each, chances[at, True] + chances[at, False]) for at, each in enumerate(self._suspects)]
