import click

import replay
from replay.traces.exports.export import FORMATS, ExportResult
from replay.wording import count
from replay_cli import options
from replay_cli.terminal import screen

_FORMATS = "\n".join(f"  {name:<12} {line}" for name, line in FORMATS.items())


@click.command("export", epilog=f"\b\nWHAT is one of:\n{_FORMATS}")
@click.argument("what")
@click.option("--out", required=True, metavar="FILE", help="The file to write.")
@options.runs
@options.common
def command(what: str, out: str, runs: tuple[str, ...], store: str | None, as_json: bool) -> None:
    """Write labels, training rows or whole runs to a file.

    \b
      replay export labels --out labels.csv
      replay export runs --runs 41 --out failure.db
    """
    screen.present(replay.export(what, out, runs=runs or "all", store=store), as_json, render)


def render(result: ExportResult) -> None:
    screen.say(screen.paint(f"Wrote {count(result.count, result.noun)} to {result.out}.", "bold"))
    screen.warnings(result.warnings)
    screen.suggestions(result.next)
