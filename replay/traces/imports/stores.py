"""Another store, as `export runs` writes it or as it was recorded. It is read from a copy, and never changed."""

import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import zstandard

from replay.traces.identity import identity
from replay.traces.imports import storage
from replay.traces.imports.documents import expansion_limit, too_large
from replay.traces.imports.results import ImportTally
from replay.traces.imports.spans import BadFile, Location, UnknownFormat, reading
from replay.wording import listing
from replay.workers.run_transfer import Copier
from replay_store.database import APPLICATION_ID
from replay_store.errors import ReplayError, StoreError
from replay_store.records import Run
from replay_store.store import Store

_SCHEMA = "SELECT name, type, sql FROM sqlite_master WHERE type = 'table'"


def recognises(file: str) -> bool:
    with suppress(OSError), open(file, "rb") as opened:
        start = opened.read(72)
        if start.startswith(b"SQLite format 3") and len(start) == 72 and int.from_bytes(start[68:]) != APPLICATION_ID:
            if not os.path.exists(f"{file}-wal"):
                raise UnknownFormat(Location(file), "this database is not a replay store")
        return start.startswith(b"SQLite format 3")
    return False


def add_runs(store: Store, file: str) -> ImportTally:
    """A run that the store has already gains only the labels and grades that are new."""
    place, tally = Location(file), ImportTally()
    if os.path.realpath(file) == str(store.path):
        raise BadFile(place, "this is the store that is being imported into. Name another with --store")
    own = defaultdict[float, list[Run]](list)
    for run in store.runs():
        own[run.started_at].append(run)
    with _opened(file, store) as source, store.in_turns() as draft:
        copier = Copier(source, store, foreign=True)
        asking = []
        for run in source.runs():
            draft.give_way()
            with reading(place.then(f"run {run.id}")):
                if (known := _known(store, source, run, own[run.started_at])) is not None:
                    copier.numbers[run.id] = known
                    tally.known.append(known)
                else:
                    tally.steps += copier.copy_run(run, {"file": os.path.basename(file), "run": run.id})
                    tally.runs.append(copier.numbers[run.id])
                    asking += tally.runs[-1:] if copier.disowner and copier.disowner.names else []
                tally.labels += copier.copy_opinions(run.id)
        if asking:
            tally.warnings.append(
                f"Run {listing(asking)} named secrets of the machine that made it. A replay gets the text "
                "<theirs:NAME> in their place, and never your own."
            )
        tally.left_out["results of experiments, which name runs by their old numbers"] = sum(
            experiment.kind != "record" for experiment in source.experiments()
        )
    return tally


def _known(store: Store, source: Store, run: Run, same_time: list[Run]) -> int | None:
    if run.purpose == "import":  # Two people may have imported one trace.
        outline = [(step.name, step.digest) for step in source.steps(run.id)]
        for number in storage.runs_named(store, str(run.setup.trace)):
            if [(step.name, step.digest) for step in store.steps(number)] == outline:
                return number
    wanted = identity(source, run) if same_time else None
    return next((each.id for each in same_time if identity(store, each) == wanted), None)


@contextmanager
def _opened(file: str, own: Store) -> Iterator[Store]:
    place = Location(file)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "foreign.db").resolve()
        try:
            shutil.copyfile(file, copy)
            if os.path.exists(f"{file}-wal"):
                shutil.copyfile(f"{file}-wal", f"{copy}-wal")
        except OSError as error:
            raise BadFile(place, f"cannot be read ({error.strerror or error})") from None
        try:
            with Store(copy) as source:
                # A view in a table's place could run for ever.
                if not set(own.database.rows(_SCHEMA)) <= set(source.database.rows(_SCHEMA)):
                    raise BadFile(place, "its tables are not those of a replay store")
                _check_expansion(source, place)
                yield source
        except BadFile:
            raise
        except (ReplayError, msgspec.MsgspecError, zstandard.ZstdError, RecursionError, TypeError, ValueError) as error:
            if isinstance(error, StoreError) and error.store == own.path:
                raise
            raise BadFile(place, str(error).replace(str(copy), "this file")) from None


def _check_expansion(source: Store, place: Location) -> None:
    """A value is no larger than its patches, each of which states its size."""
    limit = expansion_limit(sum(each.stat().st_size for each in source.path.parent.iterdir()))
    headers = source.database.rows("SELECT substr(patch, 1, 18) FROM contents")
    if sum(max(0, zstandard.frame_content_size(header)) for (header,) in headers) > limit:
        raise too_large(place, limit)
