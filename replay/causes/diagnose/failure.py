"""One failed run of a diagnosis: what a label or a search says of it, and whether a known cause is behind it."""

from collections import Counter
from functools import cache
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from replay.causes.blame.blame import MAX_COMBINATIONS, blame_run
from replay.causes.blame.lab import Lab
from replay.causes.blame.repairing import with_repairs
from replay.causes.blame.screens import Screen, Screens
from replay.causes.blame.suspects import Suspect
from replay.causes.results import Mended, RunBlame
from replay.engine.plans import Swap
from replay.labels.annotate import agent_of
from replay.recordings.verify import NotReproduced, plan_of, rehearse
from replay.trials import side_effects
from replay.trials.comparison import Comparison
from replay.trials.replacement import Replacement
from replay.values.differences import first_difference
from replay_store.codec.plain import plain
from replay_store.errors import InputError
from replay_store.records import Label


class Lead(NamedTuple):
    """A swap that seems to fix a run."""

    failure: "Failure"
    comparison: Comparison[Replacement]
    """For its confirmation. Where trials vary, it has none of those that made it a lead."""
    example: Mended | None

    @property
    def run(self) -> int:
        return self.failure.run

    @property
    def agent(self) -> str:
        return agent_of(self.comparison.subject.targets[0])


class Failure:
    def __init__(self, lab: Lab, label: Label | None) -> None:
        """`label` is a person's."""
        self.lab, self.label, self.run = lab, label, lab.base.run.id
        self.blame: RunBlame | None = None
        self.error: InputError | None = None
        """Why it could not be searched."""
        self._confirmations = Counter[tuple[int, ...]]()
        self._screens, self._labelled = cache(self._make_screens), cache(self._try_label)  # As `Lab._rehearsed`.

    def _make_screens(self) -> Screens:
        _note_agreements(self.lab)
        return Screens(self.lab)

    def lead(self, known: Counter[str]) -> Lead | None:
        """By its label if that holds, or else by `blame`. `known` counts the other runs of each cause."""
        if labelled := self._labelled():
            return labelled
        try:
            screens, lab = self._screens(), with_repairs(self.lab)
            self.blame = found = blame_run(MAX_COMBINATIONS, known, lab, screens)
            if found.verdict != "found" or len({each.agent for each in found.cause}) > 1:
                return None
            subject = lab.subject(lab.group([each.step for each in found.cause]), every_call=found.every_call)
        except InputError as error:
            self.error = error
            return None
        return Lead(self, self._fresh(subject), next(iter(found.replies), None))

    def lead_to(self, agent: str) -> Lead | None:
        """If that agent's substitute seems to fix it, and no earlier one's does."""
        if labelled := self._labelled():
            return labelled if labelled.agent == agent else None
        screen = self._screens().mending([each for each in self.lab.testable if agent_of(each.step) == agent])
        if screen is None:
            return None
        last = [each for each in self.lab.suspects if each.step in screen.subject.targets][-1]
        makes_up = any(map(self._screens().overruled, screen.subject.swaps)) or self._screens().in_doubt(last.step)
        return None if makes_up or self.lab.out_of_budget else self._lead(screen)

    def only_slipped(self, lead: Lead) -> bool:
        """Whether the run seems to pass once those steps simply run again."""
        subject = lead.comparison.subject
        if subject.code.description.setup.deterministic:
            return False
        group = tuple(Suspect(step, Swap(step.step)) for step in subject.targets)
        return subject.reroll or self._screens().passing(group, reroll=True) is not None

    def _try_label(self) -> Lead | None:
        """A person has said that nothing went wrong earlier, so only the step is tried."""
        label, lab = self.label, self.lab
        if label is None or (step := lab.base.tree.steps.get(label.step or 0)) is None:
            return None
        screen = None
        if label.substitute is not None:
            screen = self._screens().passing((Suspect(step, Swap(step.step, lab.base.store.text(label.substitute))),))
        own = [each for each in lab.testable if agent_of(each.step) == agent_of(step)]
        screen = screen or self._screens().mending([each for each in own if each.step == step] or own)
        return self._lead(screen) if screen else None

    def _lead(self, screen: Screen) -> Lead:
        subject, target = screen.subject, screen.subject.targets[0]
        passed = (seen for seen in screen.arms.trials if subject.turned(seen.run) and seen.replies)
        example = None
        if reply := next((seen.replies[0] for seen in passed), None):
            said = (subject.store.plain(each.end and each.end.output) for each in (target, reply))
            example = Mended(target.step, agent_of(target), *said)
        return Lead(self, screen if screen.exact else self._fresh(subject), example)

    def _fresh(self, subject: Replacement) -> Comparison[Replacement]:
        """A run that has left a group may come back to the same swap, which then needs slots of its own."""
        steps = tuple(each.step for each in subject.targets)
        label = self.lab.label(["confirm", *["again"] * self._confirmations[steps], *steps])
        self._confirmations[steps] += 1
        return Comparison(self.lab.runner, subject, later=subject.reroll, label=label)


def _note_agreements(lab: Lab) -> None:
    """Where nothing varies, an oracle that gives the recorded reply needs no trial. One replay, in which no step runs
    live, asks them all."""
    base = lab.base
    if lab.method != "oracle" or not lab.exact:
        return
    plan = replace(
        plan_of(base.run), swaps=tuple(x.swap for x in lab.testable if x.swap), asks_oracles=True, gradings=0
    )
    try:
        replies = rehearse(lab.runner, base.run, base.code.program, plan).rehearsed
    except (InputError, NotReproduced):
        return
    for suspect in lab.testable:
        reply, end = replies.get(suspect.step.step), suspect.step.end
        if reply and end and not end.error and side_effects.of(base, suspect.step) is None:
            if first_difference(base.store.plain(end.output), plain(msgspec.json.decode(reply))) is None:
                lab.note_agreement(suspect, "The substitute is the reply that it gave.")
