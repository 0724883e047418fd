"""Lists of runs."""

from collections import Counter
from collections.abc import Sequence

from replay.recordings.reading.runs import RunSummary
from replay.values.differences import shorten
from replay.wording import count
from replay_cli import phrases
from replay_cli.terminal import screen


def tally(runs: Sequence[RunSummary]) -> str:
    outcomes = Counter(phrases.outcome(run.status, run.passed, run.outage) for run in runs)
    return ", ".join(f"{number} {word}" for word, number in outcomes.most_common())


def run_table(runs: Sequence[RunSummary]) -> None:
    def note(run: RunSummary) -> str:
        origin = f"{run.purpose} of run {run.parent}" if run.parent else "" if run.purpose == "record" else run.purpose
        return shorten("; ".join(filter(None, [origin, run.error or run.outage])), screen.width() // 2)

    rows = [
        (
            run.id,
            shorten("" if run.task is None else str(run.task), 40),
            screen.outcome(run.status, run.passed, run.outage),
            phrases.duration(run.seconds),
            note(run),
        )
        for run in runs
    ]
    screen.table(["run", "task", "outcome", "time", ""], rows, right=(0, 3))


def recorded(runs: Sequence[RunSummary]) -> str:
    return f"Recorded {count(len(runs), 'run')}: {tally(runs)}."
