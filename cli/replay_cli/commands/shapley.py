from typing import Any

import click

import replay
from replay.ablation.results import ShapleyResult
from replay.wording import count
from replay_cli import options, phrases
from replay_cli.terminal import progress, screen, suites
from replay_cli.terminal.plots import interval_plots

_MEANINGS = {
    "redundant": "others cover for it, so Δ understates it",
    "complementary": "it needs others, so Δ overstates it",
}


@click.command("shapley")
@click.argument("system")
@options.tasks
@options.choosing
@click.option("--budget", type=int, metavar="RUNS", help="Sample subsets, and make at most this many runs.")
@click.option("--precision", type=float, metavar="HALF-WIDTH", help="Sample until the intervals are this narrow.")
@click.option("--seed", type=int, default=0, metavar="N", help="For the choice of subsets.")
@options.repeats
@options.this_suite
@options.measuring
def command(as_json: bool, **given: Any) -> None:
    """Share the total gain of SYSTEM among its modules. Exact up to 8 of them, and sampled above that.

    \b
      replay shapley team:solve --tasks tasks.jsonl
      replay shapley team:solve --tasks tasks.jsonl --budget 2000 --precision 0.05
    """
    with progress.shown() as shown:
        result = replay.shapley(progress=shown, **given)
    screen.present(result, as_json, render)


def render(result: ShapleyResult) -> None:
    if not suites.opening(result):
        return
    metric, shares = result.metric, result.modules
    plots = interval_plots([(share.shapley, share.interval) for share in shares.values()])
    rows = [
        (
            name,
            phrases.change(share.shapley, metric),
            phrases.span(share.interval, metric),
            plot,
            phrases.change(share.delta, metric),
            suites.word(share.reading),
        )
        for (name, share), plot in zip(shares.items(), plots, strict=True)
    ]
    total = ("sum", phrases.change(result.total_gain, metric), "", "", phrases.change(result.sum_of_deltas, metric), "")
    screen.say()
    header = ["module", "φ points" if metric == "passed" else "φ", "interval", "", "Δ", "reading"]
    screen.table(header, [*rows, [screen.paint(cell, "dim") for cell in total]], right=[1, 4])
    screen.say()
    screen.say(f"All on: {phrases.level(result.full, metric)}. All off: {phrases.level(result.empty, metric)}.")
    for reading, meaning in _MEANINGS.items():
        if any(share.reading == reading for share in shares.values()):
            screen.say(f"{reading.capitalize()}: {meaning}.")
    if result.deterministic and result.method == "exact":
        screen.say("The system is deterministic, so the values and readings are exact for these tasks.")
    screen.say(f"Method: {result.method}, from {count(result.runs_used, 'run')}. {result.ended_by or ''}")
    suites.closing(result)
