import sys

import click

import replay
from replay.recordings.doctor import DoctorResult
from replay.wording import count, listing
from replay_cli import options
from replay_cli.terminal import progress, screen

_LISTED = 30


@click.command("doctor")
@options.common
def command(store: str | None, as_json: bool) -> None:
    """Check the store's file and every digest in it, and name the runs that damage affects. Changes nothing.

    Exits with status 1 if the store is damaged.

    \b
      replay doctor
      replay doctor --store from-the-server.db --json
    """
    with progress.shown() as shown:
        result = replay.doctor(store=store, progress=shown)
    screen.present(result, as_json, render)
    if not result.healthy:
        sys.exit(1)


def render(result: DoctorResult) -> None:
    screen.say(screen.paint(result.answer, "bold green" if result.healthy else "bold red"))
    checked = [count(result.runs, "run"), count(result.steps, "step"), count(result.contents, "large value")]
    screen.say(f"Checked {listing(checked)} in {result.store}.")
    if result.interrupted:
        screen.say(f"Cut short, which is not damage: run {listing(result.interrupted)}.")
    if result.damage:
        screen.say()
        rows = [(each.run, each.step, each.what) for each in result.damage[:_LISTED]]
        screen.table(["run", "step", ""], rows, right=(0, 1), indent="  ")
    if len(result.damage) > _LISTED:
        screen.say(f"  and {len(result.damage) - _LISTED} more, which --json lists")
    screen.suggestions(result.next)
