from typing import Any

import click

import replay
from replay.recordings.resume import ResumeResult
from replay.wording import Suggestion
from replay_cli import options, phrases
from replay_cli.terminal import progress, screen
from replay_cli.terminal.steps import render_run


@click.command("resume")
@options.run
@click.option("--from", "from_step", type=int, metavar="STEP", help="Run this step, and all after it, live.")
@options.check
@options.replaying
@options.spending
@options.common
def command(as_json: bool, **given: Any) -> None:
    """Reuse the start of a run, and run the rest live, as a new run.

    Without --from, it finishes a run that was interrupted.

    \b
      replay resume --run 41 --from 3
    """
    with progress.shown() as shown:
        result = replay.resume(progress=shown, **given)
    screen.present(result, as_json, render)


def render(result: ResumeResult) -> None:
    if result.dry_run:
        screen.say(
            f"When run {result.id} was recorded, the steps that would run live cost: {phrases.cost(result.cost)}."
        )
        return
    render_run(result)
    screen.say()
    screen.say(f"Cost: {phrases.cost(result.cost)}.")
    screen.suggestions([Suggestion("See what changed", f"replay diff {result.parent} {result.id}")])
