from typing import Any

import click

import replay
from replay.ablation.results import AblationResult
from replay_cli import options, phrases
from replay_cli.terminal import progress, screen, suites
from replay_cli.terminal.plots import interval_plots


@click.command("ablate")
@click.argument("system")
@options.tasks
@options.choosing
@click.option("--pairs", is_flag=True, help="Also turn every two off together, and give their interaction.")
@options.repeats
@options.this_suite
@options.measuring
def command(as_json: bool, **given: Any) -> None:
    """Turn each module of SYSTEM off, and measure what is lost on a suite of tasks.

    A module is an agent or tool with off=, or a replay.enabled switch.

    \b
      replay ablate team:solve --tasks tasks.jsonl
      replay ablate team:solve --tasks tasks.jsonl --modules critic,proofreader --pairs
      replay ablate team:solve --tasks tasks.jsonl --group review=critic,proofreader --repeats 5
    """
    with progress.shown() as shown:
        result = replay.ablate(progress=shown, **given)
    screen.present(result, as_json, render)


def render(result: AblationResult) -> None:
    if not suites.opening(result):
        return
    metric = result.metric
    screen.say()
    _modules(result)
    screen.say()
    for name, value, interval in (
        ("on", result.full, result.full_interval),
        ("off", result.empty, result.empty_interval),
    ):
        screen.say(f"All {name}: {phrases.level(value, metric)} ({phrases.span(interval, metric, phrases.level)})")
    gain, total = (phrases.change(value, metric) for value in (result.total_gain, result.sum_of_deltas))
    screen.say(f"True gain: {gain} ({phrases.span(result.total_gain_interval, metric)}). ΣΔ: {total}.")
    if len(result.modules) > 1:
        screen.say(result.additivity)
    _interactions(result)
    suites.closing(result)


def _modules(result: AblationResult) -> None:
    metric, effects = result.metric, result.modules.values()
    columns: dict[str, list[Any]] = {
        "module": list(result.modules),
        "without": [phrases.level(each.without, metric) for each in effects],
        "Δ points" if metric == "passed" else "Δ": [phrases.change(each.delta, metric) for each in effects],
        "interval": [phrases.span(each.interval, metric) for each in effects],
        "": interval_plots([(each.delta, each.interval) for each in effects]),
        "verdict": [suites.word(each.verdict) for each in effects],
    }
    for name, field in (("calls", "model_calls"), ("tokens", "tokens"), ("cost", "money"), ("seconds", "seconds")):
        values = [getattr(each.upkeep, field) for each in effects]
        values = [round(value, 2) for value in values] if field == "seconds" else values
        if any(values):
            columns[name] = [phrases.change(value, name) for value in values]
    screen.table(list(columns), zip(*columns.values(), strict=True), right=[1, 2, *range(6, len(columns))])
    screen.say(screen.paint("After the verdict: what having the module adds to each run.", "dim"))


def _interactions(result: AblationResult) -> None:
    if not result.interactions:
        return
    screen.heading("Pairs, with the rest on")
    metric, plots = result.metric, interval_plots([(each.value, each.interval) for each in result.interactions])
    rows = [
        (
            " and ".join(e.modules),
            phrases.change(e.value, metric),
            phrases.span(e.interval, metric),
            plot,
            suites.word(e.reading),
        )
        for e, plot in zip(result.interactions, plots, strict=True)
    ]
    screen.table(["pair", "interaction", "interval", "", "reading"], rows, right=[1])
    if exactness := phrases.exactness(result):
        screen.say(screen.paint(exactness, "dim"))
