from typing import Any

import click

import replay
from replay.causes.recheck.recheck import PASSING
from replay.causes.results import Rechecked, RecheckResult
from replay.wording import listing
from replay_cli import options, phrases
from replay_cli.terminal import progress, screen
from replay_cli.terminal.causes import ending, left_out, verdict


@click.command("recheck")
@options.labelled_runs
@click.option("--before", metavar="FOLDER", help="A copy of the old code, to run as the control.")
@click.option(
    "--passing",
    type=click.IntRange(0),
    default=PASSING,
    metavar="N",
    help=f"Tasks that passed, to run again. Default: {PASSING}.",
)
@options.config
@options.sequential
@options.user
@options.trials
def command(runs: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """After a change, run the labelled failures again: is each fixed, the same, or moved?

    \b
      replay recheck --cluster planner/wrong-reply
      replay recheck --before ../old-checkout
    """
    with progress.shown() as shown:
        result = replay.recheck(runs=runs or None, progress=shown, **given)
    screen.present(result, as_json, render)


def render(result: RecheckResult) -> None:
    screen.say(screen.paint(result.reason, "bold"))
    if not result.dry_run:
        changed = f" What changed: {listing(result.changed)}." * bool(result.changed)
        screen.say(f"That holds for these tasks, not for new ones.{changed}")
    _table("Failures", result.results)
    _table("Tasks that passed before", [each for each in result.passing if each.verdict != "still_passes"])
    if result.requeued:
        screen.say()
        screen.say(f"In the queue of `replay annotate`: {phrases.runs(result.requeued)}.")
    everything = [*result.results, *result.passing]
    left_out("Skipped", [(each.run, each.reason) for each in everything if each.verdict == "skipped"])
    ending(result)


def _table(heading: str, results: list[Rechecked]) -> None:
    tried = [each for each in results if each.verdict != "skipped"]
    if tried:
        screen.heading(heading)
        rows = [(each.run, each.task, verdict(each.verdict), each.new_run, each.reason) for each in tried]
        screen.table(["run", "task", "verdict", "new run", ""], rows, right=[0, 3], indent="  ")
        runs: dict[str, list[int]] = {}
        for each in tried:
            runs.setdefault(phrases.checks(each.checks), []).append(each.run)
        for line, these in runs.items():
            if line:
                screen.say(f"  {phrases.runs(these).capitalize()}. {line}")
