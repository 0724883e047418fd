from typing import Any

import click

import replay
from replay.causes.blame.blame import MAX_COMBINATIONS
from replay.causes.results import BlameResult, RunBlame
from replay.wording import listing
from replay_cli import options, phrases
from replay_cli.terminal import progress, screen
from replay_cli.terminal.causes import ending, left_out, verdict


@click.command("blame")
@options.runs
@click.option("--oracle", metavar="MODULE", help="A module with a correct function for each agent, by its name.")
@click.option("--with-run", metavar="N|passing", help="Take the replies of a passing run of the same task.")
@click.option("--with-model", metavar="NAME", help="Send each suspect's model calls to this model.")
@click.option("--agent", metavar="NAME", help="Search only this agent's calls, and the steps inside them.")
@click.option(
    "--max-combinations",
    type=click.IntRange(0),
    default=MAX_COMBINATIONS,
    metavar="N",
    help=f"Try at most this many pairs of steps in a run. Default: {MAX_COMBINATIONS}.",
)
@options.sequential
@options.metric
@options.trials
def command(runs: tuple[str, ...], with_run: str | None, as_json: bool, **given: Any) -> None:
    """Find the earliest step whose swap fixes a failed run, and store it as a label.

    With no --oracle, --with-run or --with-model, steps are re-rolled, which can only find bad luck.

    \b
      replay blame --run 41 --oracle oracles
      replay blame --runs failed --with-run passing
    """
    if not runs:
        raise replay.InputError("Say which runs, as in --run 41 or --runs failed.")
    passing: Any = int(with_run) if with_run and with_run.isdecimal() and len(with_run) < 19 else with_run
    with progress.shown() as shown:
        result = replay.blame(runs, with_run=passing, progress=shown, **given)
    screen.present(result, as_json, render)


def render(result: BlameResult) -> None:
    screen.say(screen.paint(result.reason, f"bold {phrases.colour(result.verdict)}"))
    searched = [each for each in result.results if each.verdict != "skipped"]
    if result.verdict is not None:
        screen.say(f"Verdict: {result.verdict}, by experiment, for this run only.")
        _one(searched[0])
    elif searched:
        screen.say("Each cause was found by experiment, and holds for its run only.")
        _many(searched)
    left_out("Skipped", [(each.run, each.reason) for each in result.results if each.verdict == "skipped"])
    ending(result)


def _one(found: RunBlame) -> None:
    if found.checks:
        screen.say(phrases.checks(found.checks))
    if found.doubts:
        screen.heading("Doubts")
    for doubt in found.doubts:
        screen.block(doubt)
    screen.heading("Suspects, in the order they replied")
    names = {each.step: each.name for each in found.suspects}
    rows = [
        (
            "+".join(map(str, [each.step, *each.together])),
            " + ".join(names[step] for step in [each.step, *each.together]),
            verdict(each.verdict),
            f"{each.substitute_passes} of {each.pairs} pass, {each.control_passes} without" * bool(each.pairs),
        )
        for each in [*found.suspects, *found.combinations]
    ]
    screen.table([], rows, right=[0], indent="  ")


def _many(results: list[RunBlame]) -> None:
    rows = [
        (each.run, each.task, verdict(each.verdict), listing(f"{one.agent} (step {one.step})" for one in each.cause))
        for each in results
    ]
    screen.say()
    screen.table(["run", "task", "verdict", "cause"], rows, right=[0], indent="  ")
    left_out("Doubts", [(each.run, doubt) for each in results for doubt in each.doubts])
    left_out("Warnings", [(each.run, warning) for each in results for warning in each.warnings])
