"""What a judge is shown, and what it may answer."""

from typing import Any, Literal, Protocol

from msgspec import Struct

from replay.labels.annotate import agent_of
from replay.recordings.reading.show import RunView, StepView, step_view
from replay_store.records import Run, Step
from replay_store.store import Store
from replay_store.trees import StepTree

JudgeTask = Literal["score", "first_deviation"]


class Case(Struct, frozen=True, kw_only=True):
    """One reply to score. The run's outcome and expected answer are withheld: they are not in the brief."""

    run: int
    step: int
    agent: str
    role: str | None
    brief: Any
    """The agent's arguments by name, as plain JSON."""
    reply: Any
    error: str | None
    steps: list[StepView]
    """The calls that it made itself."""


Question = Case | RunView


class Answer(Struct, frozen=True, kw_only=True):
    """With no score, no step and not `fine`, it is an abstention, and `reason` says why."""

    score: float | None = None
    step: int | None = None
    fine: bool = False
    mode: str | None = None
    reason: str | None = None

    @property
    def abstains(self) -> bool:
        return self.score is None and self.step is None and not self.fine


class NoAnswer(Exception):
    """The judge could not be asked, or broke. Unlike an abstention this is not stored, so it can be asked again."""

    def __init__(self, reason: str, kind: Literal["error", "outage", "too_long"] = "error") -> None:
        super().__init__(reason)
        self.kind = kind


class Judge(Protocol):
    name: str
    version: str
    """A digest of all that decides its answers."""

    def ask(self, question: Question) -> Answer:
        """Raises NoAnswer."""


def replies_of(steps: list[Step]) -> list[Step]:
    """The steps to score: the agents' or, in a run with no agents, the models'. A user's turn in a log is none."""
    ended = [step for step in steps if step.end is not None and step.end.ending != "cancelled"]
    ended = [step for step in ended if step.opening.role != "user"]
    return [step for step in ended if step.kind == "agent"] or [step for step in ended if step.kind == "model"]


def case_of(store: Store, run: Run, tree: StepTree, step: Step) -> Case:
    view = step_view(store, run, step)
    brief = view.input
    if run.purpose == "import" and not brief:  # A log of messages has no briefs, but each answers the one before.
        before = tree.steps.get(step.step - 1)
        brief = {"task": store.plain(run.input)}
        if before and before.end and before.step != step.parent:
            brief["previous_message"] = store.plain(before.end.output)
    return Case(
        run=run.id,
        step=step.step,
        agent=agent_of(step),
        role=view.role,
        brief=brief,
        reply=view.output,
        error=view.error,
        steps=[step_view(store, run, inner) for inner in tree.children.get(step.step, ())],
    )
