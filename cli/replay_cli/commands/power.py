from typing import Any

import click

import replay
from replay.ablation.power import PowerResult, Size
from replay_cli import options, phrases
from replay_cli.terminal import progress, screen

_SOURCES = {"pilot": "a pilot", "experiment": "a stored ablation", "recorded": "the recorded runs"}


@click.command("power")
@click.argument("system", required=False)
@click.option("--tasks", metavar="FILE", help="With SYSTEM: the suite to run a pilot on.")
@click.option(
    "--effect",
    "--min-effect",
    "effect",
    type=float,
    default=0.1,
    metavar="AMOUNT",
    help="The smallest difference worth acting on. Default: 0.1, which is ten points.",
)
@click.option("--pilot", type=int, default=10, metavar="TASKS", help="How many tasks the pilot takes. Default: 10.")
@click.option("--repeats", type=click.IntRange(1), default=2, metavar="R", help="Of each pilot task. Default: 2.")
@click.option("--experiment", type=int, metavar="N", help="Take the noise from this stored ablation.")
@options.choosing
@options.measuring
def command(as_json: bool, **given: Any) -> None:
    """Say how many tasks and repeats an answer needs, and what they would cost. Only a pilot spends.

    \b
      replay power --effect 0.1
      replay power --effect 0.1 --experiment 3
      replay power team:solve --tasks tasks.jsonl --modules critic --pilot 10
    """
    with progress.shown() as shown:
        result = replay.power(progress=shown, **given)
    screen.present(result, as_json, render)


def render(result: PowerResult) -> None:
    screen.say(screen.paint(result.answer, "bold"))
    screen.say(screen.paint(result.question, "dim"))
    if result.noise is None:
        return
    header = ["repeats", "noise floor now", "found now", "tasks needed", "runs", "model calls", "cost", "time"]
    screen.say()
    screen.table(header, [_row(size, result.metric) for size in result.sizes], right=range(len(header)))
    points = ", in points" if result.metric == "passed" else ""
    screen.say(
        screen.paint(f"Now: what the present suite can tell from zero, and find four times in five{points}.", "dim")
    )
    screen.say(screen.paint("Runs, calls, cost and time are for two configurations, with nothing shared.", "dim"))
    screen.say()
    module = f", for {result.module}" if result.module else ""
    screen.say(
        f"From {_SOURCES[result.source]}{module}. Variance of a {result.unit}'s difference: "
        f"{result.noise.between:.3g} from one to the next, {result.noise.within:.3g} between repeats."
    )
    if result.unit == "family":
        screen.say("The family is the unit. To ask only about new tasks of the same families, use --unit task.")
    if result.cost.runs:
        screen.say(f"The pilot cost: {phrases.cost(result.cost)}.")
    screen.warnings(result.warnings)
    screen.suggestions(result.next)


def _row(size: Size, metric: str) -> list[str]:
    now = [
        str(size.repeats),
        *(phrases.change(value, metric).lstrip("+") for value in (size.noise_floor, size.detectable)),
    ]
    if size.cost is None:
        return [*now, "too many", "", "", "", ""]
    cost = size.cost
    money = "unpriced" if cost.money is None else f"{cost.money:,.4f}"
    return [*now, f"{size.tasks:,}", f"{cost.runs:,}", f"{cost.model_calls:,}", money, phrases.duration(cost.seconds)]
