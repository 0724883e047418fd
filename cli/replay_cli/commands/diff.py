import click

import replay
from replay.recordings.reading.diff import RunDiff
from replay.wording import Suggestion
from replay_cli import options
from replay_cli.phrases import change_of
from replay_cli.terminal import screen
from replay_cli.terminal.differences import differences

_MARKS = {"same": " ", "input": "~", "output": "~", "world": "~", "removed": "-", "added": "+"}


@click.command("diff")
@click.argument("runs", nargs=-1, type=int, metavar="A [B]")
@click.option("--run", multiple=True, type=int, metavar="N", help="Another way to give A and B.")
@options.common
def command(runs: tuple[int, ...], run: tuple[int, ...], store: str | None, as_json: bool) -> None:
    """Set two runs side by side, the first difference first. One replay is compared with its parent.

    \b
      replay diff 41 61
    """
    chosen = [*run, *runs]
    if not 1 <= len(chosen) <= 2:
        raise click.UsageError("Name two runs, or one replay.")
    screen.present(replay.diff(*chosen, store=store), as_json, render)


def render(result: RunDiff) -> None:
    a, b, first = result.a, result.b, result.first
    if result.same:
        screen.say(screen.paint(f"Runs {a.id} and {b.id} are the same, step for step.", "bold"))
        return
    if first is None:
        screen.say(screen.paint(f"Runs {a.id} and {b.id} have the same steps.", "bold"))
    else:
        where = f"step {first.a or first.b}" + ("" if first.a else f" of run {b.id}")
        screen.say(
            screen.paint(f"Runs {a.id} and {b.id} first differ at {first.name} ({where}): {change_of(first)}.", "bold")
        )
        differences("input", first.input, 5)
        differences("output", first.output, 5)
    if result.input:
        screen.heading("Their tasks differ")
        differences("input", result.input, 3)
    screen.heading("Steps")
    screen.table(
        ["", f"run {a.id}", f"run {b.id}", "", ""],
        [
            (
                _MARKS[step.change],
                step.a,
                step.b,
                "  " * min(step.depth, 20) + step.name,
                screen.paint(change_of(step), "dim" if step.change == "same" else "yellow"),
            )
            for step in result.steps
        ],
        right=(1, 2),
    )
    if wrote := [each for each in result.steps if each.change != "same" and (each.world_a or each.world_b)]:
        screen.heading("Changes to the world, by the steps that differ")
        for writer in wrote:
            for number, changes in ((a.id, writer.world_a), (b.id, writer.world_b)):
                screen.say(f"  {writer.name} in run {number}: ", " | ".join(each.text for each in changes) or "none")
    screen.heading("Outcome")
    screen.say(
        f"  Run {a.id}: ",
        screen.outcome(a.status, a.passed, a.outage),
        f". Run {b.id}: ",
        screen.outcome(b.status, b.passed, b.outage),
        ".",
    )
    differences("output", result.output, 5)
    if first is not None:
        run, step = (b.id, first.b) if first.b else (a.id, first.a)
        screen.suggestions([Suggestion("Read the first difference in full", f"replay show --run {run} --step {step}")])
