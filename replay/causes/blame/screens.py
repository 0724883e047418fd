"""A few trials that say whether a substitute seems to pass a run. They sort runs, and never give a verdict."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import msgspec

from replay.causes.blame.lab import Lab, steps_of
from replay.causes.blame.new_facts import overrules
from replay.causes.blame.outcomes import Group
from replay.causes.blame.suspects import Suspect
from replay.causes.helper.repairs import propose
from replay.engine.plans import Swap, callee_of
from replay.labels.annotate import agent_of
from replay.trials.comparison import Comparison
from replay.trials.replacement import Replacement
from replay_store.codec.encode import encode
from replay_store.codec.plain import plain
from replay_store.errors import InputError
from replay_store.records import Step

ATTEMPTS = 4
"""Repairs of one step. If half of them work, a faulty step escapes one time in 16."""
LEAD, PAIRS = 2, 4
"""The substitute must get this many passes ahead of its control, within this many pairs."""

Screen = Comparison[Replacement]


class Screens:
    """Those of one run."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self._made: dict[str, tuple[Screen | None, bool | None]] = {}
        self._proposal = cache(self._propose)
        self._answered = set[int]()
        """Steps of which the helper has said something usable, if only that they are sound."""

    def passing(self, group: Group, *, reroll: bool = False, every_call: bool = False) -> Screen | None:
        screen, passes = self._screen(group, reroll, every_call)
        return screen if passes else None

    def mending(self, suspects: Sequence[Suspect]) -> Screen | None:
        """The first substitute for some calls of one agent that seems to pass the run."""
        reroll = self.lab.method == "reroll"
        for group in self._groups(suspects):
            every_call = len(group) > len({callee_of(each.step) for each in group})
            if screen := self.passing(group, reroll=reroll, every_call=every_call):
                return screen
        return None

    def in_doubt(self, last: Step) -> list[Step]:
        """Other agents' steps before this one, if their substitutes pass the run too, or cannot be tried. A good reply
        late in a run can make up for any fault before it."""
        lab, earlier = self.lab, self._others_before(last)
        if lab.method == "reroll":
            return []
        if lab.method != "repair" and (lacking := [x.step for x in earlier if not x.swap and x.step.kind == "agent"]):
            return lacking
        groups = (group for group in self._groups(earlier) if self._screen(group, False, False)[1] is not False)
        if (passing := next(groups, ())) or lab.method != "repair":
            return [each.step for each in passing]
        return [each.step for each in earlier if each.step.step not in self._answered]

    def overruled(self, swap: Swap) -> dict[int, list[str]]:
        """By step, what other agents had said that this repair takes back. The step that it mends only passed that on,
        so the helper may have missed the fault and made up for it."""
        base = self.lab.base
        if self.lab.method != "repair" or swap.value is None:
            return {}

        def said(step: Step) -> Any:
            return base.store.plain(step.end and step.end.output)

        step, repair = base.tree.steps[swap.step], plain(msgspec.json.decode(swap.value))
        earlier = [each.step for each in self._others_before(step)]
        known = [said(each) for each in [*earlier, *(x for x in base.tree.steps.values() if x.kind == "tool")]]
        return {x.step: facts for x in earlier if (facts := overrules(repair, said(step), said(x), known))}

    def _others_before(self, last: Step) -> list[Suspect]:
        before = self.lab.suspects[: steps_of(self.lab.suspects).index(last.step)]
        return [each for each in before if agent_of(each.step) != agent_of(last)]

    def _groups(self, suspects: Sequence[Suspect]) -> Iterator[Group]:
        """An oracle answers whatever brief it gets, but a repair is of one reply, and would undo an earlier one."""
        lab = self.lab
        if lab.method == "repair":
            proposals = ((x.step, self._proposal(x.step.step, at)) for at in range(ATTEMPTS) for x in suspects)
            yield from ((Suspect(step, swap),) for step, swap in proposals if swap)
        elif lab.method == "reroll":
            yield from ((each,) for each in suspects)
        elif not all(lab.agrees(each) for each in suspects if each.swap):
            yield lab.outermost([each for each in suspects if each.swap])

    def _propose(self, step: int, attempt: int) -> Swap | None:
        try:
            swap = propose(self.lab.runner, self.lab.base, self.lab.base.tree.steps[step], attempt)
        except InputError:
            return None
        self._answered.add(step)
        return swap

    def _screen(self, group: Group, reroll: bool, every_call: bool) -> tuple[Screen | None, bool | None]:
        """With whether it passes, which is None if the trials could not be made."""
        lab, values = self.lab, [repr(each.swap and each.swap.value) for each in group if not reroll]
        label = lab.label(["screen", *steps_of(group), encode([values, every_call]).digest[:12]])
        if label not in self._made:
            try:
                subject = lab.subject(group, reroll=reroll, every_call=every_call)
            except InputError:
                self._made[label] = None, False if lab.method == "repair" else None
            else:
                screen, seen = Comparison(lab.runner, subject, later=reroll, label=label), list[bool]()
                screen.carry_out(lambda _: seen.append(_seems_to_pass(screen)))
                unfit = screen.error is not None and lab.method == "repair"
                self._made[label] = screen, False if unfit else next(iter(seen), None)
        return self._made[label]


def _seems_to_pass(screen: Screen) -> bool:
    """One trial does where nothing varies, since the recording is then its control."""
    subject, pilot = screen.subject, screen.arms.pilot()
    turned, end = subject.turned(pilot.run), pilot.run.end
    if screen.exact and end and not (end.details.grades_vary or (end.details.oracle_varies and not turned)):
        return turned and subject.bias(pilot, None, exact=True) is None
    screen.arms.exact = False
    screen.begin()
    if not turned:
        screen.add_pairs(1, controlled=False)
        if not any(each.pair.substitute for each in screen.pairs):
            return False
    while True:
        leads = [each.pair.substitute - each.pair.control for each in screen.pairs if each.pair.control is not None]
        if sum(leads) >= LEAD or sum(leads) + PAIRS - len(leads) < LEAD:
            return sum(leads) >= LEAD
        screen.add_pairs(LEAD - sum(leads))
