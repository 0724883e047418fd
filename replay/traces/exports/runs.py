"""Chosen runs as a new store, which `import` reads back whole."""

from pathlib import Path

from replay.traces.exports.export import Written
from replay.wording import Suggestion, listing
from replay.workers.run_transfer import Copier
from replay_store.errors import InputError
from replay_store.records import Run
from replay_store.store import Store


def write(store: Store, runs: list[Run], file: Path) -> Written:
    """The runs are numbered from 1, in their old order."""
    if not runs:
        raise InputError("There are no runs to export. `replay runs` lists what the store holds.")
    if going_on := [run.id for run in runs if run.status == "running"]:
        raise InputError(f"Run {listing(going_on)} is still going on. Wait for it, or choose others with --runs.")
    with Store(file, "create") as target, target.transaction():
        copier = Copier(store, target)
        for run in sorted(runs, key=lambda run: run.id):
            copier.copy_run(run, {"run": run.id})
            copier.copy_opinions(run.id)
    orphans = [run.id for run in runs if run.parent is not None and run.parent not in copier.numbers]
    warnings = [f"These are replays of runs that were not chosen, and lose that link: {listing(orphans)}."]
    hint = Suggestion(f"Whoever gets the file reads it with `replay import {file.name}`.")
    return Written(len(runs), "run", warnings if orphans else [], [hint])
