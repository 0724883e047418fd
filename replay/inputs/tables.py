"""Rows from JSON Lines, a JSON array or CSV, each with the line that it starts on."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from replay.inputs.text import MAX_FILE_BYTES, File, name_of, parse_json, read_text
from replay_store.errors import InputError

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_FORMULA = r"'* *[=+\-@\t\r\n]"
_BETWEEN_ITEMS = re.compile(r"[\s,]*")


class Row(NamedTuple):
    where: str
    """The file and line, to begin an error with."""
    fields: dict[str, Any]
    """Names are as `heading` gives them. An empty CSV cell is left out."""
    from_csv: bool = False


def heading(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def as_cell(text: str) -> str:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{text}" if re.match(_FORMULA, text) else text


def from_cell(cell: str) -> str:
    return re.sub(f"^'(?={_FORMULA})", "", cell)


def read_rows(file: File, required: Sequence[str]) -> list[Row]:
    """Every row has the `required` fields, which are also how a CSV's header is told from its title."""
    name, text = name_of(file), read_text(file)
    start = text.lstrip()[:1]
    if not start:
        return []
    if name.lower().endswith((".json", ".jsonl", ".ndjson")) or (start in "[{" and not name.lower().endswith(".csv")):
        rows = [_json_row(f"{name}, line {line}", item) for line, item in _json_items(text, name)]
    else:
        rows = list(_csv_rows(text, name, required))
    for row in rows:
        for field in required:
            if field not in row.fields:
                raise InputError(f'{row.where}: this row has no "{field}". Give it one, or remove the row.')
    return rows


def _json_row(where: str, item: Any) -> Row:
    if not isinstance(item, dict):
        raise InputError(f"{where}: expected an object in braces, got {json.dumps(item)[:40]}.")
    fields = {heading(key): value for key, value in item.items()}
    return Row(where, fields | {key: value for key, value in item.items() if key in fields})


def _json_items(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """The items of one array, or else a sequence of values, each of which may span lines."""
    at = len(text) - len(text.lstrip())
    in_array = text[at] == "["
    if in_array:
        parse_json(text, name)
        at += 1
    decoder, line, counted = json.JSONDecoder(), 1, 0
    while (at := _BETWEEN_ITEMS.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        if in_array and text[at] == "]":
            return
        line, counted = line + text.count("\n", counted, at), at
        try:
            end = decoder.raw_decode(text, at)[1]
        except (ValueError, RecursionError):
            # Blame the line on which the item starts, unless it is plainly spread over several.
            first = text[at:].partition("\n")[0]
            end = len(text) if first.strip() == "{" else at + len(first)
        yield line, parse_json(text[at:end], name, line)
        at = end


def _csv_rows(text: str, name: str, required: Sequence[str]) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    lines = text.split("\n")
    skipped, separator = _find_header(lines, name, required)
    reader = csv.reader(
        io.StringIO("\n".join(lines[skipped:])),
        delimiter=separator,
        strict=True,
        skipinitialspace=_padded(lines[skipped], separator),
    )
    line = skipped + 1
    try:
        header = [heading(cell) for cell in next(reader)]
        if twice := next((cell for cell in header if cell and header.count(cell) > 1), None):
            raise InputError(f'{name}, line {line}: two columns are named "{twice}". Rename one.')
        line += 1
        for cells in reader:
            where, line = f"{name}, line {line}", skipped + reader.line_num + 1
            if not any(cell.strip() for cell in cells) or [heading(cell) for cell in cells] == header:
                continue
            if len(header) == 1 and len(cells) > 1 and any(cells[1:]):
                cells = [separator.join(cells)]
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{where}: {len(cells)} cells under {len(header)} headings. Put quotes around text that "
                    f"holds {separator!r}."
                )
            fields = {
                key: cell.strip(" \xa0") for key, cell in zip(header, cells, strict=False) if key and cell.strip()
            }
            yield Row(where, fields, from_csv=True)
    except csv.Error as error:
        raise InputError(f"{name}, line {line}: this is not valid CSV ({error}). Check its quotes.") from None


def _padded(header: str, separator: str) -> bool:
    return f"{separator} " in header


def _find_header(lines: list[str], name: str, required: Sequence[str]) -> tuple[int, str]:
    """The widest early line that has the required headings: a title may be one of those words."""
    found = []
    for at, line in enumerate(lines[:_TITLE_LINES]):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = {heading(cell) for cell in cells} - {""}
            if names.issuperset(required):
                found.append((len(names), len(cells), -at, separator))
        if found and max(found)[0] > 1:
            break
    if not found:
        raise InputError(
            f"{name} has no header row with {', '.join(map(repr, required))} in its first {_TITLE_LINES} "
            "lines, and is not JSON. Add a header."
        )
    best = max(found, key=lambda each: each[:3])
    return -best[2], best[3]
