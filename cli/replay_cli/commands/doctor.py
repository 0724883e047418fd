import sys

import click

import replay
from replay.recordings.doctor import Damage, DoctorResult, Leak
from replay.wording import count, listing
from replay_cli import options
from replay_cli.terminal import progress, screen

_LISTED = 30


@click.command("doctor")
@options.common
def command(store: str | None, as_json: bool) -> None:
    """Check the store's file and every digest in it, and name the runs that damage affects. Changes nothing.

    It also lists where the store holds what looks like a key. Exits with status 1 if the store is damaged.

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
    _list(result.damage)
    if result.keys:
        screen.say()
        screen.say(screen.paint(f"What looks like a key is stored in {count(len(result.keys), 'place')}.", "bold"))
    _list(result.keys)
    screen.suggestions(result.next)


def _list(places: list[Damage] | list[Leak]) -> None:
    if places:
        screen.say()
        rows = [(each.run, each.step, each.what) for each in places[:_LISTED]]
        screen.table(["run", "step", ""], rows, right=(0, 1), indent="  ")
    if len(places) > _LISTED:
        screen.say(f"  and {len(places) - _LISTED} more, which --json lists")
