"""The search for one run's cause: probes propose, a swap confirms, and the earlier steps are cleared together.

Only a confirmation can name a step, so the error is shared among the few of them, and not among all the suspects. If no
favourite is confirmed the search widens: to all the calls of one agent, to two steps, and to each suspect in turn.
"""

import math
from collections import Counter
from collections.abc import Sequence

from replay.causes.blame import second_fault
from replay.causes.blame.bad_luck import BadLuck
from replay.causes.blame.favourites import LIKELY, Fault, Favourite, Favourites
from replay.causes.blame.findings import Findings
from replay.causes.blame.lab import steps_of
from replay.causes.blame.outcomes import Group, Test
from replay.causes.blame.probes import CannotProbe, Probe, Probes, SetAside
from replay.causes.blame.scan import Scan
from replay.causes.blame.suspects import Suspect
from replay.trials.replacement import Replacement

FAVOURITES = 4
PARTS = 4
"""Of the steps before a find, each of which gets a probe of its own."""
_FEW_EXACT, _FEW_NOISY = 12, 2
_LOOKS = 4
"""Probes that show whether a trial ever passes."""


def is_scanned(base: Replacement, suspects: int, method: str) -> bool:
    """Probes do not pay where there are few suspects, and cannot rank scores. Nothing deterministic is bad luck. A
    repair is of a recorded reply, and would undo any that a probe had put in before it."""
    steady = base.code.description.setup.deterministic
    few = suspects <= (_FEW_EXACT if steady and method != "model" else _FEW_NOISY)
    return few or base.terms.metric is not None or method == "repair" or (steady and method == "reroll")


def search(probes: Probes, max_combinations: int, known: Counter[str]) -> Findings:
    """`known` counts the causes found in other runs, by agent."""
    lab = probes.lab
    while not is_scanned(lab.base, len(probes.suspects), lab.method) and probes.came_first:
        found = Findings(probes)
        attempt = BadLuck(found, known) if lab.method == "reroll" else _Search(found, max_combinations, known)
        try:
            attempt.conduct()
        except SetAside:
            continue
        except (CannotProbe, _Unfinished):
            if not (lab.out_of_budget or found.unsettled or found.cause):
                break
            found.unsettled = found.unsettled or "A trial that was to clear it could not be made."
        found.unsettled = lab.out_of_budget or found.unsettled
        if found.cause is None and found.unsettled:
            found.rank(attempt.chances())
        return found
    return Scan(Findings(probes), max_combinations).conduct()


class _Unfinished(Exception):
    """A favourite's swap was stopped, as the next one's would be."""


class _Search:
    def __init__(self, found: Findings, max_combinations: int, known: Counter[str]) -> None:
        self._found, self._probes, self._lab = found, found.probes, found.lab
        self._couples_left, self._known = max_combinations, known
        self._suspects = list(self._probes.suspects)
        self._favourites = Favourites(self._probes, self._suspects, known)

    def chances(self) -> list[tuple[Suspect, float]]:
        return self._favourites.by_suspect()

    def conduct(self) -> None:
        found, lab = self._found, self._lab
        aside = (lab.confirm((each,)) for each in lab.testable if each not in self._suspects)
        found.cause = next((test for test in aside if test.fixes), None) or self._locate(self._favourites)
        found.cause = found.cause or self._every_call() or self._each_in_turn()
        while found.cause is not None and (earlier := self._look_behind(found.cause)):
            found.cause, found.mask = earlier, found.cause
        second_fault.look_for(found)

    def _before(self, suspect: Suspect) -> list[Suspect]:
        return [each for each in self._lab.before(suspect) if each in self._suspects]

    # Locating and confirming

    def _locate(self, favourites: Favourites) -> Test | None:
        for _ in range(FAVOURITES):
            if (favourite := self._choose(favourites)) is None:
                return None
            if test := self._confirm((favourite.suspect,)) if favourite.alone else self._several(favourite.suspect):
                return test
            favourites.rule_out(favourite, brittle=any(each.tried.brittle for each in self._lab.tests.values()))
        return None

    def _choose(self, favourites: Favourites) -> Favourite | None:
        """The probes that clear the earlier steps are needed anyway, and may yet show a better favourite."""
        if (favourite := favourites.next(LIKELY)) is None:
            return None
        if favourite.alone:
            self._uncleared((favourite.suspect,), favourites.likeliest_fault(favourite.suspect) is Fault.SLIP)
        return favourites.next()

    def _confirm(self, group: Group, *, every_call: bool = False) -> Test | None:
        test = self._lab.confirm(group, every_call=every_call)
        if test.stopped or (self._lab.out_of_budget and not test.fixes):
            self._found.unsettled = "The search ended at a swap that could not be finished."
            raise _Unfinished
        return test if test.fixes else None

    def _several(self, last: Suspect) -> Test | None:
        """Any group that holds the one true cause fixes the run, so each of two must first be cleared alone."""
        lab, probes = self._lab, self._probes
        earlier = [each for each in self._before(last) if not lab.is_inside(each.step, last.step)]
        if not self._is_cleared(last):
            return self._confirm((last,))
        calls = lab.calls_like(last)
        own = [each for each in earlier if each in calls]
        every_call = bool(own) and probes.passes_within(Probe("every_call", steps_of(calls)), _LOOKS)
        partner = own[0] if every_call and len(calls) == 2 else self._partner(own if every_call else earlier, last)
        if partner and not self._is_cleared(partner):
            return self._confirm((partner,))
        if partner and not (every_call and len(calls) == 2):
            if both := self._confirm((partner, last)):
                return both
        return self._confirm(calls, every_call=True) if every_call else None

    def _partner(self, among: Sequence[Suspect], last: Suspect) -> Suspect | None:
        if not among or self._couples_left <= 0:
            self._found.untried_couples += len(among)
            return None
        self._couples_left -= 1
        favourites = Favourites(self._probes, among, self._known, last)
        favourite = favourites.next()
        return favourite.suspect if favourite and favourite.alone else None

    def _every_call(self) -> Test | None:
        """A sound agent may go round more often than the recorded one did, which no other probe allows for."""
        for calls in self._lab.repeaters(self._found.trials):
            if set(steps_of(calls)) <= set(steps_of(self._suspects)):
                if not self._probes.seldom_passes(Probe("every_call", steps_of(calls))):
                    if test := self._confirm(calls, every_call=True):
                        return test
        return None

    def _each_in_turn(self) -> Test | None:
        lab = self._lab
        suspects = len(self._suspects) * lab.take_error()
        for suspect in self._suspects:
            if steps_of([suspect]) not in lab.tests and (lab.exact or not self._is_cleared(suspect)):
                if (test := lab.swap((suspect,), suspects)).fixes:
                    return test
        if not self._probes.seldom_passes(Probe.replacing(*self._suspects)):
            self._found.unsettled = "The run may pass with every suspect replaced, so it may have several faults."
        return None

    # Clearing

    def _is_cleared(self, suspect: Suspect) -> bool:
        if seldom := self._probes.seldom_passes(Probe.replacing(suspect)):
            self._found.settle([suspect], "does_not_fix", "The run seldom passes with this step replaced.")
        return seldom

    def _look_behind(self, find: Test) -> Test | None:
        """Clear the suspects before a find, or else give the earlier cause that it only makes up for."""
        found, lab, last = self._found, self._lab, find.group[-1]
        again = Probe("from", steps_of([last]))
        while group := self._uncleared(find.group, any(self._probes.outcomes(again)), every_call=find.tried.every_call):
            found.together = test = lab.confirm(lab.outermost(group))
            if test.fixes and len(test.group) == 1:
                return test
            if test.fixes and (cause := self._locate(Favourites(self._probes, group, self._known))):
                return cause
            if not test.is_cleared:
                found.unsettled = lab.out_of_budget
                found.settle(self._before(last), "not_needed", "It was swapped together with other earlier steps.")
                break
        return None

    def _uncleared(self, cause: Group, slipped: bool, *, every_call: bool = False) -> Sequence[Suspect]:
        """Clear the steps before a cause, or give those of them that need a swap. `slipped` is a guess, which says what
        to try first."""
        probes, last = self._probes, cause[-1]
        earlier = [each for each in self._before(last) if not (every_call and each in cause)]
        alone = len(cause) == 1 and not any(self._lab.is_inside(each.step, last.step) for each in earlier)

        def brief_was_enough() -> bool:
            if enough := alone and probes.mostly_passes(Probe("from", steps_of(cause))):
                reason = f"The run mostly passes with this reply kept, once {last.step.name} runs again."
                self._found.settle(earlier, "not_needed", reason)
            return enough

        if not earlier or (slipped and brief_was_enough()):
            return []
        if lead := self._lead(earlier):
            return [] if brief_was_enough() else lead
        self._found.settle(earlier, "does_not_fix", "Replacing it and the other earlier steps does not fix the run.")
        return []

    def _lead(self, earlier: Sequence[Suspect]) -> Sequence[Suspect]:
        """Some of these whose substitutes may well pass the run. Among many substitutes, one that is wrong can spoil
        the work of the one that mends it. So smaller parts are tried too, and any pass is followed up."""
        lab, probes, steps = self._lab, self._probes, set(steps_of(earlier))

        def stands(group: Sequence[Suspect]) -> bool:
            test = lab.tests.get(steps_of(lab.outermost(group)))
            return not (test and test.is_cleared) and not probes.seldom_passes(Probe.replacing(*group))

        if stands(earlier):
            return earlier
        if not probes.seldom_passes(Probe.replacing(*earlier)):
            return []  # Their controls pass as often.
        # Another model often does worse than the recorded one at some step, which an oracle seldom does.
        size = 1 if lab.method == "model" and len(earlier) <= _FEW_EXACT else math.ceil(len(earlier) / PARTS)
        for start in range(0, len(earlier), size):
            probes.passes_within(Probe.replacing(*earlier[start : start + size]), 1)
        passed = (
            probe for probe, outcomes in probes.all_outcomes().items() if probe.kind == "replace" and any(outcomes)
        )
        return next(filter(stands, (lab.group(probe.steps) for probe in passed if steps.issuperset(probe.steps))), [])
