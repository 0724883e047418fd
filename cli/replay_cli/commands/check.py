from collections import Counter
from typing import Any

import click

import replay
from replay.ablation.check.check import CheckResult
from replay.wording import glimpse
from replay_cli import options, phrases
from replay_cli.terminal import progress, screen

_COLOURS = {"tells_apart": "green", "confuses": "red", "inconclusive": "yellow"}
_KNOWN = {True: "good", False: "bad", None: "unknown"}
_OF_EACH_KIND = 3


@click.command("check")
@click.argument("system")
@options.tasks
@click.option("--examples", metavar="FILE", help='Outputs that you know: rows of "task", "output" and "good".')
@click.option(
    "--sample", type=int, default=20, metavar="TASKS", help="Make up wrong outputs for this many. Default: 20."
)
@options.check
@options.parallel
@options.budget
@click.option("--dry-run", is_flag=True, help="Say how often the check would be called.")
@options.common
def command(as_json: bool, **given: Any) -> None:
    """Try the check of SYSTEM on outputs known to be good and bad. The system is not run.

    \b
      replay check team:solve --tasks tasks.jsonl
      replay check team:solve --tasks tasks.jsonl --examples examples.csv
    """
    with progress.shown() as shown:
        result = replay.check(progress=shown, **given)
    screen.present(result, as_json, render)


def render(result: CheckResult) -> None:
    screen.say(screen.paint(result.answer, f"bold {_COLOURS[result.verdict]}"))
    screen.say(screen.paint(result.question, "dim"))
    if result.tried:
        screen.say()
        rows = [(each.kind, _KNOWN[each.good], each.outputs, each.accepted, each.mistakes) for each in result.tried]
        screen.table(["output", "known as", "tried", "passed", "mistakes"], rows, right=[2, 3, 4])
    if result.mistakes:
        screen.heading("Mistakes")
        seen, shown = Counter[str](), []
        for each in result.mistakes:
            seen[each.kind] += 1
            if seen[each.kind] <= _OF_EACH_KIND:
                shown.append(
                    (each.task, each.kind, glimpse(each.output, 50), each.fault, glimpse(each.error or "", 60))
                )
        screen.table(["task", "kind", "output", "check", ""], shown, indent="  ")
        if len(shown) < len(result.mistakes):
            screen.say(f"  and {len(result.mistakes) - len(shown)} more, which --json lists")
    if result.cost.model_calls:
        screen.say(f"Cost: {phrases.cost(result.cost)}.")
    screen.warnings(result.warnings)
    screen.suggestions(result.next)
