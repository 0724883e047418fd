from typing import Any

import click

from replay_cli import options
from replay_cli.terminal import screen
from replay_cli.web.report import ReportResult, report


@click.command("report")
@click.option("--out", required=True, metavar="FILE", help="The HTML file to write.")
@click.option("--cluster", metavar="NAME", help="Only this cluster, agent or hand-off, from `replay clusters`.")
@click.option(
    "--swap",
    "--experiment",
    "experiment",
    type=int,
    metavar="N",
    help="Only this swap or other experiment, by its number in `replay experiments`.",
)
@options.source
@options.common
def command(as_json: bool, **given: Any) -> None:
    """Write one HTML file that opens offline: findings, then evidence, method, cost and limits.

    \b
      replay report --out report.html
      replay report --out planner.html --cluster planner
      replay report --out swap.html --swap 2
    """
    screen.present(report(**given), as_json, render)


def render(result: ReportResult) -> None:
    screen.say(screen.paint(f"Wrote {result.out}: {result.title}", "bold"))
    for finding in result.findings:
        screen.say("  ", finding)
    screen.warnings(result.warnings)
    screen.suggestions(result.next)
