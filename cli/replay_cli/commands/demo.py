from typing import Any

import click

import replay
from replay.recordings.demo.demo import DEFAULT_DIRECTORY, DemoResult
from replay_cli import options
from replay_cli.terminal import progress, screen
from replay_cli.terminal.runs import recorded


@click.command("demo")
@click.argument("directory", default=DEFAULT_DIRECTORY, metavar="[DIR]")
@options.common
def command(as_json: bool, **given: Any) -> None:
    """Write a small team of rule-based agents into DIR, record it, and say what to try.

    \b
      replay demo
    """
    with progress.shown() as shown:
        result = replay.demo(progress=shown, **given)
    screen.present(result, as_json, render)


def render(result: DemoResult) -> None:
    screen.say(screen.paint(f"Wrote the demo to {result.directory.rstrip('/')}/. {recorded(result.runs)}", "bold"))
    screen.say(
        "Its agents answer questions about a shop. They are rule-based: no model is called, and no key is needed."
    )
    screen.warnings(result.warnings)
    screen.suggestions(result.next)
