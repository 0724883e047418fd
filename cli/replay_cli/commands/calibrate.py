from typing import Any

import click

import replay
from replay.judges.calibrate import CalibrationResult
from replay.stats.agreement import Agreement
from replay.wording import count, listing
from replay_cli import options, phrases
from replay_cli.terminal import screen
from replay_cli.terminal.labels import agreements


@click.command("calibrate")
@click.argument("judge", required=False)
@click.option("--author", metavar="NAME", help="Measure against this person's labels only.")
@options.runs
@options.common
def command(runs: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Measure a judge against people's labels, beside the best constant answer. With no JUDGE, measure all.

    \b
      replay calibrate
      replay calibrate judges:first_deviation
    """
    screen.present(replay.calibrate(runs=runs or None, **given), as_json, render)


def render(result: CalibrationResult) -> None:
    for each in result.judges:
        screen.say(screen.paint(each.finding, "bold"))
        screen.table([], [_row("step", each.step), _row("agent", each.agent)], indent="  ")
        if each.abstained:
            screen.say(f"  It named no step in {count(each.abstained, 'run')}, and that counts as a miss.")
        if each.unasked:
            screen.say(f"  Left out: {count(len(each.unasked), 'labelled run')} that it has not judged.")
        screen.say()
    screen.say(f"{result.question} The labels are by {listing(result.authors)}.")
    agreements(result.people)
    screen.warnings(result.warnings)
    screen.suggestions(result.next)


def _row(what: str, found: Agreement) -> tuple[str, ...]:
    answer = f"step {found.constant}" if isinstance(found.constant, int) else found.constant
    return what, *phrases.agreement(found), f"always {answer}: {found.constant_matches} ({found.constant_accuracy:.0%})"
