from collections import Counter
from collections.abc import Sequence
from typing import Any

import click

import replay
from replay.inspection.listing import RunList, RunSummary
from replay.values.differences import shorten
from replay.wording import Suggestion, count
from replay_cli import options, screen


@click.command("runs")
@click.option("--failed", is_flag=True, help="Only runs that failed, crashed or timed out.")
@click.option("--all", is_flag=True, help="Also replays and the runs of experiments.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="Only the newest N.")
@options.common
def command(as_json: bool, **given: Any) -> None:
    """List the runs, oldest first.

    \b
      replay runs --failed
    """
    screen.present(replay.runs(**given), as_json, render)


def tally(runs: Sequence[RunSummary]) -> str:
    outcomes = Counter(click.unstyle(screen.outcome(run.status, run.passed)) for run in runs)
    return ", ".join(f"{number} {word}" for word, number in outcomes.most_common())


def run_table(runs: Sequence[RunSummary]) -> None:
    def note(run: RunSummary) -> str:
        origin = f"{run.purpose} of run {run.parent}" if run.parent else "" if run.purpose == "record" else run.purpose
        return shorten("; ".join(filter(None, [origin, run.error])), screen.width() // 2)

    rows = [
        (
            run.id,
            shorten("" if run.task is None else str(run.task), 40),
            screen.outcome(run.status, run.passed),
            screen.duration(run.seconds),
            note(run),
        )
        for run in runs
    ]
    screen.table(["run", "task", "outcome", "time", ""], rows, right=(0, 3))


def render(result: RunList) -> None:
    if not result.runs:
        screen.say("No runs. Record some with `replay record`, or leave out a filter.")
        return
    failed = [run for run in result.runs if run.passed is False]
    screen.say(screen.paint(f"{count(len(result.runs), 'run')}: {tally(result.runs)}.", "bold"))
    screen.say()
    run_table(result.runs)
    screen.suggestions([Suggestion("Read one", f"replay show --run {(failed or result.runs)[0].id}")])
