from collections import Counter
from typing import Any

import click

import replay
from replay.recordings.record.record import RecordResult
from replay.recordings.record.second_look import SecondLook
from replay.wording import count, listing
from replay_cli import options, phrases
from replay_cli.terminal import progress, screen
from replay_cli.terminal.runs import recorded, run_table


@click.command("record")
@click.argument("system")
@click.option("--tasks", metavar="FILE", help="JSON Lines, a JSON array or CSV.")
@click.option("--from-runs", multiple=True, metavar="RUNS", help="Take the tasks from runs, as in 3,7-9 or failed.")
@click.option("--input-path", metavar="PATH", help="With --from-runs: use only this part of each input.")
@options.repeats
@options.check
@options.config
@click.option("--off", multiple=True, metavar="NAME", help="Turn off a switch, or an agent or tool with off=.")
@options.spending
@options.scheduler
@options.continuing
@options.common
def command(as_json: bool, from_runs: tuple[str, ...], **given: Any) -> None:
    """Run SYSTEM on each task, and keep every step. Irreversible tools fire.

    \b
      replay record team:solve --tasks tasks.jsonl
      replay record team.py:solve --tasks tasks.csv --repeats 3 --config model=large
      replay record team:solve --from-runs failed
    """
    with progress.shown() as shown:
        result = replay.record(from_runs=from_runs or None, progress=shown, **given)
    screen.present(result, as_json, render)


def render(result: RecordResult) -> None:
    if result.dry_run:
        screen.say(f"The system loads and the tasks fit it. {count(result.planned, 'run')} would be recorded.")
        screen.warnings(result.warnings)
        return
    screen.say(screen.paint(recorded(result.runs), "bold"))
    if result.stopped:
        screen.say(f"{result.stopped} {count(result.planned, 'run')} had been planned.")
    if broken := [run for run in result.runs if run.status != "finished" or run.outage]:
        screen.say()
        run_table(broken[:20])
        screen.say()
    if result.sources:
        _render_sources(result.sources)
    screen.say(f"Cost: {phrases.cost(result.cost)}.")
    screen.warnings(result.warnings)
    screen.suggestions(result.next)


def _render_sources(reruns: list[SecondLook]) -> None:
    if failures := [each for each in reruns if each.failed_before]:
        tally = Counter(each.outcome.replace("_", " ") for each in failures)
        outcomes = ", ".join(f"{outcome}: {number}" for outcome, number in tally.most_common())
        screen.say(f"Of {count(len(failures), 'run')} that had failed, {outcomes}.")
    screen.say()
    rows = [(each.source, listing(each.runs), each.outcome.replace("_", " ")) for each in reruns]
    screen.table(["from run", "new", ""], rows, right=(0,), indent="  ")
    if any(each.outcome == "passes_now" and len(each.runs) == 1 for each in reruns):
        screen.say("  One pass may be luck: --repeats tells.")
    if offers := [offer for each in reruns for offer in each.offers]:
        screen.heading(
            "Old labels. The new run may have gone wrong elsewhere: read it, then keep the label if it fits."
        )
    for offer in offers:
        screen.say("  ", offer.why, ":")
        screen.say("    ", screen.paint(screen.with_store(offer.command), "cyan"))
    screen.say()
