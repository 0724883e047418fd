from collections.abc import Sequence
from typing import Any

import click

import replay
from replay.labels.clusters import Clusters, Group
from replay.recordings.label_choice import GIVERS
from replay.values.differences import shorten
from replay.wording import count, listing
from replay_cli import options
from replay_cli.terminal import screen
from replay_cli.terminal.labels import agreements, bar

_WITH_EXAMPLES = 5


@click.command("clusters")
@options.runs
@options.whose
@options.common
def command(runs: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Group each run's first deviation by agent and failure mode, and by hand-off.

    \b
      replay clusters
      replay clusters --source judge
    """
    screen.present(replay.clusters(runs=runs or None, **given), as_json, render)


def render(result: Clusters) -> None:
    screen.say(screen.paint(result.finding, "bold"))
    if result.clusters:
        screen.say(result.question)
        screen.say(f"From {count(result.labels, 'label')} by {GIVERS[result.source]}: {listing(result.authors)}.")
        _groups("By agent and mode", result.clusters)
        _groups("By agent", result.agents, [f"{agent.expected_share:.0%}" for agent in result.agents])
        _groups("By hand-off", result.handoffs)
        screen.heading("Examples")
        for cluster in result.clusters[:_WITH_EXAMPLES]:
            screen.say("  ", cluster.name)
            for each in cluster.examples:
                note = shorten(f": {each.note}", screen.width() - 25) if each.note else ""
                screen.say(f"    run {each.run}, step {each.step}", note)
    if result.fine:
        screen.say()
        screen.say(f"Marked fine, and not counted: {listing(result.fine)}. If these failed, doubt the check.")
    agreements(result.agreement)
    screen.warnings(result.warnings)
    screen.suggestions(result.next)


def _groups(title: str, groups: Sequence[Group], steps: Sequence[str] = ()) -> None:
    screen.heading(title)
    repeats = any(group.tasks != len(group.runs) for group in groups)
    rows = [
        (
            group.name,
            len(group.runs),
            *([f"{round(group.tasks, 1):g}"] if repeats else []),
            f"{group.share:.0%}",
            "{:.0%} to {:.0%}".format(*group.interval),
            *steps[at : at + 1],
            bar(group.share),
        )
        for at, group in enumerate(groups)
    ]
    header = [
        "name",
        "runs",
        *(["tasks"] if repeats else []),
        "share",
        "95% interval",
        *(["of the steps"] if steps else []),
        "",
    ]
    screen.table(header, rows, right=range(1, len(header) - 1), indent="  ")
