"""How far two authors' labels agree."""

from collections.abc import Iterable, Sequence
from itertools import combinations

from msgspec import Struct
from msgspec.structs import replace

from replay.recordings.failure_modes import fold
from replay.stats.agreement import Agreement, agreement
from replay_store.records import Label

FINE = "(fine)"
_ABSTAINED = "(no answer)"


class AuthorAgreement(Struct, frozen=True, kw_only=True):
    authors: tuple[str, str]
    runs: int
    """Labelled by both."""
    step: Agreement
    agent: Agreement
    disputed: list[int]
    """The runs in which they name different steps."""


def compare(reference: Sequence[Label], answers: Sequence[Label | None]) -> tuple[Agreement, Agreement]:
    """On the step and on the agent, for labels of the same runs. None is an abstention, and matches nothing."""
    steps, agents = (
        agreement([answer(x) for x in reference], [_ABSTAINED if x is None else answer(x) for x in answers])
        for answer in (_step, _agent)
    )
    spelling = next(label.agent or FINE for label in reference if _agent(label) == agents.constant)
    return steps, replace(agents, constant=spelling)


def between_people(standing: Iterable[Label]) -> list[AuthorAgreement]:
    """For each two people who labelled some of the same runs."""
    by_author: dict[str, dict[int, Label]] = {}
    for label in standing:
        if label.source == "person":
            by_author.setdefault(label.author, {})[label.run] = label
    found = []
    for (one, first), (other, second) in combinations(by_author.items(), 2):
        if shared := sorted(first.keys() & second.keys()):
            step, agent = compare([first[run] for run in shared], [second[run] for run in shared])
            disputed = [run for run in shared if first[run].step != second[run].step]
            found.append(
                AuthorAgreement(authors=(one, other), runs=len(shared), step=step, agent=agent, disputed=disputed)
            )
    return found


def _step(label: Label) -> int | str:
    return label.step or FINE


def _agent(label: Label) -> str:
    return fold(label.agent or FINE)
