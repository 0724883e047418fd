import sys
from typing import Any

import click

import replay
from replay.labels.annotate import Annotation, GradeResult
from replay.labels.queues import Queue, QueueSummary
from replay.wording import count, glimpse
from replay_cli import options
from replay_cli.terminal import screen
from replay_cli.terminal.labels import agreements
from replay_store.store import Store


@click.command("annotate")
@options.runs
@click.option("--step", type=int, metavar="S", help="The earliest step at which the run left the path to its goal.")
@click.option("--mode", metavar="TEXT", help="The kind of failure: your own words, or a MAST code such as FM-2.4.")
@click.option("--note", metavar="TEXT", help="What went wrong.")
@click.option(
    "--with", "with_file", metavar="FILE", help="The reply it should have been: JSON, or text in .txt or .md."
)
@click.option("--set", multiple=True, metavar="PATH=VALUE", help="The same, as a change to the recorded reply.")
@click.option("--fine", is_flag=True, help="Nothing went wrong in this run.")
@click.option("--withdraw", is_flag=True, help="Take back your label of this run.")
@click.option("--pass", "passes", is_flag=True, help="Grade the run as passed.")
@click.option("--fail", "fails", is_flag=True, help="Grade the run as failed.")
@click.option("--ungrade", is_flag=True, help="Take the grade back, so that the check's stands.")
@click.option("--again", is_flag=True, help="Also go through the runs that only others have labelled.")
@click.option("--author", metavar="NAME", help="Who signs the labels. Default: $REPLAY_AUTHOR, else your login.")
@options.common
def command(
    runs: tuple[str, ...],
    passes: bool,
    fails: bool,
    ungrade: bool,
    again: bool,
    author: str | None,
    store: str | None,
    as_json: bool,
    **label: Any,
) -> None:
    """Mark where each failed run first went wrong. With no --step, go through them at the keyboard.

    \b
      replay annotate
      replay annotate --run 41 --step 2 --mode "missed exclusion" --with oracle.json
    """
    labels = any(value is not None and value is not False and value != () for value in label.values())
    grades = passes + fails + ungrade
    if again and (runs or labels or grades):
        raise click.UsageError("--again adds to the queue. With --run, leave it out: any run can be labelled again.")
    if not (labels or grades):
        screen.present(_go_through(runs, again, author, store), as_json, render_pass)
        return
    if len(runs) != 1 or not (runs[0].isdecimal() and len(runs[0]) < 19):
        raise click.UsageError("Say which run, with --run N.")
    if grades > 1:
        raise click.UsageError("Give one of --pass, --fail and --ungrade.")
    marked = replay.annotate(int(runs[0]), author=author, store=store, **label) if labels else None
    graded = replay.grade(int(runs[0]), None if ungrade else passes, author=author, store=store) if grades else None
    if marked is not None:
        if graded is not None and not as_json:
            screen.say(_standing(graded))
        screen.present(marked, as_json, render)
    elif graded is not None:
        screen.present(graded, as_json, render_grade)


def _go_through(runs: tuple[str, ...], again: bool, author: str | None, store: str | None) -> QueueSummary:
    with Store(store, "write") as opened:
        queue = Queue(opened, author, runs=runs or None, again=again)
        if queue.current is not None:
            if not (sys.stdin.isatty() and (sys.stdout.isatty() or sys.stderr.isatty())):
                raise replay.InputError(
                    f"Going through runs needs a terminal. Without one, label each with: replay annotate --run "
                    f"{queue.current.id} --step S --mode TEXT"
                )
            from replay_cli.annotator.keyboard import Annotator

            Annotator(queue).run()
        return queue.summary()


def render(label: Annotation) -> None:
    said = {
        "deviation": f"Run {label.run} first went wrong at step {label.step} ({label.agent})",
        "fine": f"Run {label.run} is fine",
        "withdrawn": f"The label of run {label.run} is withdrawn",
    }
    screen.say(screen.paint(f"{said[label.kind]}, says {label.by}.", "bold"))
    should = None if label.substitute is None else glimpse(label.substitute, screen.width() - 16)
    rows = [("mode", label.mode), ("note", label.note), ("substitute", should)]
    screen.table([], [(screen.paint(name, "dim"), text) for name, text in rows if text], indent="  ")
    screen.warnings(label.warnings)
    screen.suggestions(label.next)


def _standing(result: GradeResult) -> screen.Painted:
    outcome = {True: "counts as passed", False: "counts as failed", None: "has no grade"}[result.passed]
    return screen.paint(f"Run {result.run} now {outcome}.", "bold")


def render_grade(result: GradeResult) -> None:
    screen.say(_standing(result))
    screen.suggestions(result.next)


def render_pass(summary: QueueSummary) -> None:
    graded = f" and graded {len(summary.graded)}" if summary.graded else ""
    did = f"{summary.author} labelled {count(len(summary.labelled), 'run')}{graded}. "
    left = f"Still waiting: {len(summary.waiting)}." if summary.waiting else "No failed run waits for a label."
    screen.say(screen.paint((did if summary.labelled or graded else "") + left, "bold"))
    agreements(summary.agreement)
    screen.suggestions(summary.next)
