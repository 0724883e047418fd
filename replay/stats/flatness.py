"""Whether labels fall on agents as they would if any step were as likely to go wrong as any other."""

from collections import Counter
from collections.abc import Mapping, Sequence

DRAWS = 9999


def expected_counts(steps: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """How many labels each agent would get by chance. `steps` has, for each task, each agent's number of steps."""
    expected: dict[str, float] = {}
    for run in steps:
        total = sum(run.values())
        for agent, taken in run.items():
            expected[agent] = expected.get(agent, 0.0) + taken / total
    return expected


def flatness(
    labelled: Sequence[str] | Mapping[str, float], steps: Sequence[Mapping[str, float]], seed: int = 0
) -> float:
    """The p-value of Pearson's statistic, by Monte Carlo: the counts are too small for its usual table.

    Each label is drawn again within its own task, since an agent cannot be blamed where it took no step.
    `labelled` may give each agent's count, in which a task whose repeats disagree is split. Splitting only evens
    the counts out, so the test stays valid.
    """
    import numpy

    by_agent = expected_counts(steps)
    column = {agent: at for at, agent in enumerate(sorted(by_agent))}
    expected = numpy.array([by_agent[agent] for agent in column])
    generator = numpy.random.default_rng(seed)
    drawn = numpy.zeros((DRAWS, len(column)))
    for run, alike in sorted(Counter(tuple(sorted(run.items())) for run in steps).items()):
        weights = numpy.array([taken for _, taken in run], dtype=float)
        drawn[:, [column[agent] for agent, _ in run]] += generator.multinomial(alike, weights / weights.sum(), DRAWS)
    counts = labelled if isinstance(labelled, Mapping) else Counter(labelled)
    seen = ((numpy.array([counts.get(agent, 0) for agent in column]) - expected) ** 2 / expected).sum()
    as_uneven = (((drawn - expected) ** 2 / expected).sum(axis=1) >= seen - 1e-9).sum()
    return float((as_uneven + 1) / (DRAWS + 1))
