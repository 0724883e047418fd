"""Standing labels, one to a row: CSV if the file's name ends in .csv, else JSON Lines."""

import csv
from collections import Counter
from pathlib import Path

from replay.causes.tested_steps import with_replays
from replay.labels.files import COLUMNS, cell_of, row_of
from replay.recordings.label_choice import GIVERS, with_caveats
from replay.traces.exports.export import Written
from replay.traces.exports.rows import write_rows
from replay.wording import Suggestion
from replay_store.records import Run
from replay_store.store import Store


def write(store: Store, runs: list[Run], file: Path) -> Written:
    among = with_replays(store, runs)
    labels = with_caveats(store, (label for label in store.standing_labels() if label.run in among))
    rows = [row_of(store, label) for label in sorted(labels, key=lambda label: label.run)]
    if file.suffix.lower() == ".csv":
        with file.open("w", encoding="utf-8", errors="backslashreplace", newline="") as out:
            csv.writer(out).writerows([COLUMNS, *([cell_of(*cell) for cell in row.items()] for row in rows)])
    else:
        write_rows(rows, file)
    sources = Counter(label.source for label in labels)
    mixed = ", ".join(f"{times} by {GIVERS[source]}" for source, times in sources.most_common())
    return Written(
        len(rows),
        "label",
        [f"The labels are mixed: {mixed}. The source column tells them apart."] if len(sources) > 1 else [],
        [
            Suggestion("After editing it, or in another store, read it back with `replay import`.")
            if rows
            else Suggestion("Mark some failures first", "replay annotate")
        ],
    )
