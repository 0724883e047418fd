from typing import Any

import click

import replay
from replay.recordings.reading.runs import RunList
from replay.wording import Suggestion, count
from replay_cli import options
from replay_cli.terminal import screen
from replay_cli.terminal.runs import run_table, tally


@click.command("runs")
@click.option("--failed", is_flag=True, help="Only runs that failed, crashed or timed out, and not in an outage.")
@click.option("--all", is_flag=True, help="Also replays and the runs of experiments.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="Only the newest N.")
@options.common
def command(as_json: bool, **given: Any) -> None:
    """List the runs, oldest first.

    \b
      replay runs --failed
    """
    screen.present(replay.runs(**given), as_json, render)


def render(result: RunList) -> None:
    if not result.runs:
        screen.say("No runs. Record some with `replay record`, or leave out a filter.")
        return
    failed = [run for run in result.runs if run.passed is False and not run.outage]
    screen.say(screen.paint(f"{count(len(result.runs), 'run')}: {tally(result.runs)}.", "bold"))
    screen.say()
    run_table(result.runs)
    screen.suggestions([Suggestion("Read one", f"replay show --run {(failed or result.runs)[0].id}")])
