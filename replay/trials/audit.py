"""No verdict rests on a reused step that might have answered otherwise.

A captured request is its own whole input. A decorated body may read anything, so an audit is a trial of the substitute
in which those that were reused run live. Earlier steps may have left state for later ones to read, and are warmed. If
the audit goes against the verdict, what made the difference joins the reach.
"""

from typing import NamedTuple

from msgspec.structs import replace

from replay.trials import doubts
from replay.trials.arms import Arms, warming
from replay.trials.determinism import reads_the_same
from replay.trials.evidence import Concern, Doubt
from replay.trials.subject import Observation, Reach
from replay.wording import listing
from replay_store.records import Step

_TRIES = 3
"""At auditing a fix, while the audits take another path than the trials that turned."""
_MARGIN = 0.15
"""How much more often than the trials audits must turn, where no reply shows why, to widen the reach."""


class Stale(NamedTuple):
    """Recorded steps that trials reused, and that an audit can run."""

    readers: Reach
    """Those that ended after the target began."""
    writers: Reach
    """Earlier ones that were seen to leave state behind."""
    earlier: Reach
    """Those, and earlier tools and agents, whose state cannot always be seen. Models would cost too much."""


class Audit:
    def __init__(self, arms: Arms) -> None:
        self._arms, self._subject = arms, arms.subject
        self.has_run = False
        self.overturned: Doubt | None = None

    @property
    def _stale(self) -> Stale:
        return self._stale_in(self._arms.trials)

    def _stale_in(self, trials: list[Observation]) -> Stale:
        subject = self._subject
        reused = (step for seen in trials for step in seen.reused if step.step not in self._arms.reach)
        steps = {step.step: step for step in reused if subject.can_be_audited(step)}
        readers = frozenset(number for number, step in steps.items() if subject.may_see_target(step))
        earlier = [step for step in steps.values() if step.step not in readers and step.opening.effect != "write"]
        earlier = [step for step in earlier if not (step.end and step.end.closing.alias)]  # A kept reply is a copy.
        writers = frozenset(step.step for step in earlier if step.name in subject.writers)
        return Stale(readers, writers, writers | {step.step for step in earlier if step.kind != "model"})

    @property
    def fix_stands(self) -> bool:
        counted, stale = self._arms.counted, self._stale
        turned = any(each.pair.substitute for each in [*counted.pairs, *counted.reworded])
        return counted.fix_audited or not turned or not (stale.readers or self._warmed_for_a_fix)

    @property
    def _warmed_for_a_fix(self) -> Reach:
        """What a tool put into a library's object cannot be seen, and a later tool may ask that object."""
        stale, steps = self._stale, self._subject.tree.steps
        asked = any(s.kind == "tool" and s.origin == "live" for seen in self._arms.trials for s in seen.steps)
        return stale.earlier if asked else stale.writers | {n for n in stale.earlier if steps[n].kind == "tool"}

    @property
    def of_acquittal_so_far(self) -> int | None:
        stale = self._stale
        return len(self._arms.counted.audits) if stale.readers or stale.earlier else None

    def of_fix(self) -> None:
        """It stands if a trial still turns with the stale steps live, or if they reply as they did."""
        stale, warmed = self._stale, self._warmed_for_a_fix
        for attempt in range(0 if self.fix_stands else _TRIES):
            seen = self._run("fix", stale.readers, warmed)
            if warmed and self._arms.history.answers_otherwise(seen):
                self.overturned = Doubt(Concern.HELD_STEPS_MATTER, self._join(frozenset(), warmed))
                return
            if self._turned(seen):
                break
            same, differing = self._replies(seen, stale.readers)
            unasked = stale.readers - same - differing
            suspects = differing or (unasked if seen.run.status == "blocked" else frozenset())
            if suspects or stale.writers or self._arms.exact or (warmed and attempt == _TRIES - 1):
                held = stale.writers if suspects else warmed
                names = self._join(suspects or (frozenset() if held else stale.readers), held)
                self.overturned = Doubt(Concern.HELD_STEPS_MATTER, names)
                return
            if not (unasked or warmed):
                break
        self._arms.counted.fix_audited = True

    def of_acquittal(self, needed: int) -> None:
        """It stands while trials turn no more often with the stale steps live than they did."""
        counted, stale, so_far = self._arms.counted, self._stale, self.of_acquittal_so_far
        if so_far is None or so_far >= needed:
            return
        counted.audits.append(seen := self._run("acquittal", stale.readers, stale.earlier))
        _, differing = self._replies(seen, stale.readers)
        usual = sum(each.pair.substitute for each in counted.pairs) / len(counted.pairs)
        if (trouble := self._subject.trouble(seen, None)) and trouble.concern is Concern.OLD_REPLY_GOT_THROUGH:
            differing |= {number for number in stale.readers if self._subject.tree.steps[number].name == trouble.name}
        if differing and (self._turned(seen) or trouble or doubts.held_back(self._subject, seen)):
            self._join(differing, stale.writers)
        elif stale.earlier and self._arms.history.answers_otherwise(seen):
            self._join(frozenset(), stale.earlier)
        elif sum(map(self._turned, counted.audits)) / needed > usual + _MARGIN and (stale.earlier or self._arms.exact):
            self._join(frozenset() if stale.earlier else stale.readers, stale.earlier)

    def bears_on(self, probe: Observation) -> bool:
        stale = self._stale_in([probe])
        return bool(stale.readers or stale.earlier)

    def of_probe(self, probe: Observation) -> Observation:
        """Another such trial, in which all that may have been stale runs live."""
        stale = self._stale_in([probe])
        return self._run("probe", stale.readers, stale.earlier)

    def _run(self, of: str, readers: Reach, warmed: Reach) -> Observation:
        """It fires nothing: irreversible calls are held to their recorded replies."""
        arms, subject, arm = self._arms, self._subject, self._arms.both()[0]
        inner = {step.step for number in readers for step in subject.tree.descendants(number)}
        stood_in = {s.opening.source for seen in arms.trials for s in seen.steps if s.end and s.end.closing.stood_in}
        plan = warming(replace(arm.plan, audit=readers | inner, hold=subject.irreversible - stood_in), warmed)
        seen = arms.maker.one(f"audit of {of} {arms.series}", "pilot", replace(arm, plan=plan), probe=True)
        arms.maker.ledger[seen.run].note, self.has_run = "It was an audit: reused steps ran live.", True
        return seen

    def _turned(self, seen: Observation) -> bool:
        """A score must also beat the controls', on balance."""
        ranks = (self._subject.rank(seen.run, each.control.run) for each in self._arms.counted.pairs if each.control)
        return seen.run.status != "blocked" and self._subject.turned(seen.run) and sum(filter(None, ranks)) >= 0

    def _replies(self, seen: Observation, readers: Reach) -> tuple[Reach, Reach]:
        """Of those that got their recorded input: the ones that did as recorded, and the ones that did not."""

        def is_same(now: Step, was: Step) -> bool:
            left = [each.end and {k: v.after for k, v in each.end.closing.world.items()} for each in (now, was)]
            return reads_the_same(self._subject.store, now.end, was.end) and left[0] == left[1]

        sources = ((step, self._subject.source_of(step)) for step in seen.steps)
        asked = [(now, was) for now, was in sources if was and was.step in readers and was.digest == now.digest]
        same = frozenset(was.step for now, was in asked if is_same(now, was))
        return same, frozenset(was.step for _, was in asked) - same

    def _join(self, readers: Reach, warmed: Reach) -> str:
        names = listing(dict.fromkeys(self._subject.tree.steps[number].name for number in sorted(readers | warmed)))
        self._arms.maker.warn(
            f"{names} may use state that is not in the arguments, since running live made a difference. They were "
            "added to the reach, and the test was run again."
        )
        self._arms.join(readers, warmed)
        return names
