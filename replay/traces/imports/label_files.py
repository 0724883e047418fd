"""Files that hold labels, and no runs."""

from replay.labels.files import import_labels
from replay.traces.formats import agentrx
from replay.traces.imports import storage
from replay.traces.imports.documents import documents_of
from replay.traces.imports.results import ImportTally
from replay.traces.imports.spans import reading
from replay_store.store import Store


def add_own(store: Store, file: str) -> ImportTally:
    """A file as `export labels` writes it."""
    done = import_labels(store, file)
    tally = ImportTally(labels=done.labels)
    tally.left_out.update(done.left_out | {"labels that the store had already": done.known})
    return tally


def add_agentrx(store: Store, file: str) -> ImportTally:
    tally = ImportTally()
    with store.transaction():
        for place, value, _ in documents_of(file):
            with reading(place):
                names, mark = agentrx.mark_of(value)
            runs = [run for name in names for run in storage.runs_named(store, name)]
            if len(runs) != 1:
                tally.left_out[
                    "labels that fit several runs" if runs else "labels of runs that are not imported yet"
                ] += 1
            elif (added := storage.write_mark(store, runs[0], mark)) is None:
                tally.left_out["labels of a message that their run lacks"] += 1
            else:
                tally.labels += added
    return tally
