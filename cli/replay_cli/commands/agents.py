import textwrap
from typing import Any

import click

import replay
from replay.judges.agents import AgentsResult
from replay.judges.disagreements import AgentEstimates, SwapFindings
from replay_cli import options, phrases
from replay_cli.terminal import screen


@click.command("agents")
@click.option("--judge", metavar="NAME", help="Whose scores. Default: the judge that was used last.")
@options.runs
@options.common
def command(runs: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Set each agent's judge score, ablation and swaps side by side, and say where they disagree.

    It reads what judge, ablate, swap, batch and blame have stored, and runs nothing.

    \b
      replay agents
    """
    screen.present(replay.agents(runs=runs or "all", **given), as_json, render)


def render(result: AgentsResult) -> None:
    screen.say(screen.paint(result.finding, "bold"))
    screen.say(result.question)
    screen.say()
    rows = [
        (row.agent, row.role, "-" if row.score is None else f"{row.score:.2f}", _delta(row), _swaps(row.swaps))
        for row in result.agents
    ]
    screen.table(["agent", "role", "score", "Δ, in points", "swaps, in runs"], rows, right=(2,), indent="  ")
    screen.say()
    if result.judge is not None:
        screen.say(f"Scores are by {result.judge} ({result.judge_caveat}).")
    if result.ablation is not None:
        screen.say(f"Δ is from experiment {result.ablation}, with its 95% interval.")
    if result.disagreements:
        screen.heading("Where they disagree")
    for each in result.disagreements:
        screen.block(textwrap.fill(each.text, screen.width() - 4, subsequent_indent="  "))
    screen.warnings(result.warnings)
    screen.suggestions(result.next)


def _delta(row: AgentEstimates) -> str:
    if row.delta is None:
        return "-"
    interval = f" ({phrases.points_span(row.delta_interval)})" if row.delta_interval else ""
    return f"{phrases.points(row.delta)}{interval} {row.delta_verdict}"


def _swaps(swaps: SwapFindings) -> str:
    counts = {
        "fixes": swaps.fixes,
        "fixes as a batch": swaps.fixes_pooled,
        "does not fix": swaps.does_not_fix,
        "inconclusive": swaps.inconclusive,
    }
    return ", ".join(f"{what} {len(runs)}" for what, runs in counts.items() if runs) or "-"
