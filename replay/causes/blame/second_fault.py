"""The sign of an earlier fault that the cause's substitute hides.

A faulty step fails the run whatever came before it, and its substitute may pass it whatever came before it. No grade
then shows an earlier fault. The output may, where outputs repeat: it changes when the earlier steps are replaced.
"""

import math
from collections import Counter
from collections.abc import Iterable

from replay.causes.blame.doubts import place, places
from replay.causes.blame.findings import Findings
from replay.causes.blame.outcomes import Test
from replay.causes.blame.probes import Probe
from replay.values.differences import text_of
from replay.wording import listing
from replay_store.records import Run

_OUTPUTS, _REPEATS = 5, 6
"""In each arm, and in all. Were the arms alike, about half of the repeats among their outputs would span the two."""
MOST_PROBES = 12


def look_for(found: Findings) -> None:
    """Probes until the outputs are seen to be alike, or to differ. It spends nothing where none has repeated."""
    if found.cause is None or len(found.cause.group) > 1:
        return
    arms = _arms(found, found.cause)
    for _ in range(MOST_PROBES):
        new, old = _probed(found, found.cause)
        if new.keys() & old.keys() or not _repeats(new, old) or _are_enough(new, old):
            return
        found.probes.make(arms[old.total() <= new.total()])


def warnings(found: Findings) -> list[str]:
    cause, lab = found.cause, found.lab
    if cause is None or len(cause.group) > 1:
        return []
    earlier = lab.before(cause.group[0])
    swapped = (test for test in lab.tests.values() if test.pairs and test.is_cleared and test.group[-1] in earlier)
    new, old = _probed(found, cause)
    names, exact = listing((place(each.step) for each in earlier), 6), False
    if not new and (widest := max(swapped, key=lambda test: len(test.group), default=None)):
        names, exact = places(widest), bool(widest.swap and widest.swap.deterministic)
        new = _outputs(found, (each.substitute.run for each in widest.pairs))
        old = _outputs(found, (each.control.run for each in widest.pairs if each.control))
    if not new or new.keys() & old.keys() or not (exact or _are_enough(new, old)):
        return []
    return [
        f"Replacing {names} changes the output, though the run still fails. That may be a second fault, which the "
        f"substitute for {places(cause)} makes up for. If so, `replay recheck` will find the failure moved."
    ]


def _arms(found: Findings, cause: Test) -> tuple[Probe, Probe]:
    """The step runs live in both: after the earlier substitutes, and after the recorded replies."""
    earlier = (each for each in found.lab.before(cause.group[0]) if each in found.probes.suspects)
    return Probe.replacing(*earlier), Probe("from", (cause.step.step,))


def _probed(found: Findings, cause: Test) -> tuple[Counter[str], Counter[str]]:
    """Where the earlier steps' substitutes pass the run, they hide nothing."""
    replaced, kept = ([seen.run for seen in found.probes.seen(probe)] for probe in _arms(found, cause))
    if any(map(found.lab.base.turned, [*replaced, *kept])):
        replaced = []
    return _outputs(found, replaced), _outputs(found, [found.lab.base.run, *kept] if replaced else [])


def _outputs(found: Findings, runs: Iterable[Run]) -> Counter[str]:
    return Counter(text_of(found.lab.base.store.plain(run.end and run.end.output)) for run in runs)


def _are_enough(new: Counter[str], old: Counter[str]) -> bool:
    return min(new.total(), old.total()) >= _OUTPUTS and _repeats(new, old) >= _REPEATS


def _repeats(*arms: Counter[str]) -> int:
    return sum(math.comb(times, 2) for arm in arms for times in arm.values())
