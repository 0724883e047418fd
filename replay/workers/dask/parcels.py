"""A small store that holds what one job needs, and comes back with its run. Runs keep their numbers in it."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import zstandard
from msgspec.structs import replace

from replay.workers.run_transfer import Copier
from replay_store.records import Run
from replay_store.store import Store


def heading(store: Store, run: Run) -> Run:
    """A run's row, with its values in it, so that it can be appended to any store."""
    given, expected = (store.text(ref).decode() for ref in (run.input, run.expected))
    return replace(run, input=given, expected=expected, process=None, end=None)


def pack(store: Store, parent: int | None, attempts: Sequence[int], states: Path, file: Path) -> bytes:
    """`states` is a store of today's resources. Of the parent's ancestors, only their times are needed."""
    shutil.copyfile(states, file)
    whole = {run: store.run(run) for run in [parent, *attempts] if run is not None}
    runs = dict(whole)
    while parent is not None and (parent := runs[parent].parent) is not None:
        runs[parent] = store.run(parent)
    with Store(file, "write") as parcel, parcel.transaction():
        for run in runs.values():
            parcel.append(heading(store, run))
        for run in whole.values():
            Copier(store, parcel).copy_record(run, run.id)
    return seal(file)


def seal(file: Path) -> bytes:
    """Closing it once more moves in what a killed writer left in the write-ahead log."""
    Store(file, "write").close()
    data = zstandard.compress(file.read_bytes(), 1)
    file.unlink()
    return data


def unseal(data: bytes, file: Path) -> Path:
    file.write_bytes(zstandard.decompress(data))
    return file


def take(parcel: Store, store: Store, number: int, warnings: Sequence[str]) -> None:
    """Append all that a run did, or none of it."""
    run = parcel.run(number)
    if (end := run.end) is not None:
        run = replace(run, end=replace(end, details=replace(end.details, warnings=(*end.details.warnings, *warnings))))
    with store.transaction():
        Copier(parcel, store).copy_record(run, number)
