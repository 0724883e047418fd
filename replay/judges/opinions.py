"""A judge's answers in the store. Each is kept under NAME@VERSION, abstentions too."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import final

import msgspec
from msgspec import Struct

from replay.engine.provenance import now
from replay.judges.cases import Answer, Case, JudgeTask, Question
from replay.labels.annotate import save
from replay.recordings.label_choice import UNCALIBRATED
from replay.stats.proportions import wilson
from replay_store.records import Label, Note
from replay_store.store import Store

NOTES: dict[JudgeTask, str] = {"score": "score", "first_deviation": "proposal"}


@final
class Opinion(Struct, frozen=True, kw_only=True):
    """A score for a step, or a first deviation for a run."""

    run: int
    step: int | None = None
    agent: str | None = None
    score: float | None = None
    mode: str | None = None
    reason: str | None = None
    abstained: bool = False


class AgentScore(Struct, frozen=True, kw_only=True):
    agent: str
    score: float | None
    """From 0 to 1: the mean over runs of its mean in each. None if the judge always abstained."""
    interval: tuple[float, float] | None
    """95% Wilson, with the run as the unit. For scores between 0 and 1 it is wider than it need be."""
    replies: int
    abstained: int


def keep(store: Store, judge: str, question: Question, answer: Answer) -> Opinion:
    """Store an answer. One on a whole run becomes the judge's label of it, or withdraws the last."""
    step: int | None
    if isinstance(question, Case):
        kind, run, step, agent = NOTES["score"], question.run, question.step, question.agent
    else:
        kind, run, step = NOTES["first_deviation"], question.id, answer.step
        agent = next((each.agent or each.name for each in question.steps if each.step == step), "")
    opinion = Opinion(
        run=run,
        step=step,
        agent=agent or None,
        score=answer.score,
        mode=answer.mode,
        reason=answer.reason,
        abstained=answer.abstains,
    )
    with store.transaction():
        body = store.keep(msgspec.to_builtins(opinion))
        store.append(Note(kind=kind, key=judge, run=run, step=step, body=body, created_at=now()))
        if not isinstance(question, Case):
            label = Label(
                run=run,
                kind="withdrawn" if answer.abstains else "fine" if answer.fine else "deviation",
                step=step,
                agent=opinion.agent,
                mode=answer.mode,
                note=answer.reason,
                author=judge,
                source="judge",
                created_at=0,
                details={"caveat": UNCALIBRATED},
            )
            if not answer.abstains or any(each.author == judge for each in store.standing_labels(run)):
                save(store, label)
    return opinion


def judges_of(store: Store, task: JudgeTask) -> list[str]:
    """Those that have answered, the one used last at the end."""
    return list(dict.fromkeys(note.key for note in reversed(store.notes(NOTES[task])) if note.key))[::-1]


def opinions_of(store: Store, task: JudgeTask, judge: str) -> dict[tuple[int, int | None], Opinion]:
    """A judge's latest answers, by run and step. For a whole run, the step is None."""
    latest = {(n.run or 0, n.step if task == "score" else None): n for n in store.notes(NOTES[task], key=judge)}
    return {key: Opinion(**store.plain(note.body)) for key, note in latest.items()}


def by_agent(opinions: Iterable[Opinion]) -> list[AgentScore]:
    """Lowest first."""
    groups: defaultdict[str, list[Opinion]] = defaultdict(list)
    for opinion in opinions:
        groups[opinion.agent or ""].append(opinion)
    found = []
    for agent, members in groups.items():
        by_run: defaultdict[int, list[float]] = defaultdict(list)
        for each in members:
            if each.score is not None:
                by_run[each.run].append(each.score)
        means = [fmean(scores) for scores in by_run.values()]
        found.append(
            AgentScore(
                agent=agent,
                score=fmean(means) if means else None,
                interval=wilson(sum(means), len(means)) if means else None,
                replies=len(members),
                abstained=sum(each.abstained for each in members),
            )
        )
    return sorted(found, key=lambda each: (each.score is None, each.score))
