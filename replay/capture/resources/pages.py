"""Counts the rows that differ between two images of a SQLite database, by reading only pages that differ.

Comparing with SQL reads every row of both, which for 50 MB takes longer than the rest of recording. The
layout is that of https://www.sqlite.org/fileformat2.html. The counts are shown, and never matched on.
"""

import functools
import struct
from collections.abc import Callable, Iterator

from replay_store.records import Change

_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_MAX_DEPTH = 40
_INTEGER_SIZES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number at `at`, and where it ends."""
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    return value << 8 | data[at + 8], at + 9


class Image:
    def __init__(self, chunks: int, read_chunk: Callable[[int], bytes], chunk_size: int) -> None:
        self._chunk = functools.cache(read_chunk)
        self._chunk_size = chunk_size
        self.empty = chunks == 0
        header = bytes(100) if self.empty else self._chunk(0)
        self.page_size = int.from_bytes(header[16:18]) if header[16] else 65536
        self._usable = self.page_size - header[20]
        self._encoding = {2: "utf-16-le", 3: "utf-16-be"}.get(header[59], "utf-8")

    def chunk_of(self, number: int) -> int:
        return (number - 1) * self.page_size // self._chunk_size

    def _page(self, number: int) -> tuple[bytes, int, tuple[int, ...]]:
        """Its bytes, its type, and where its cells are."""
        data, top = self.raw(number), 100 if number == 1 else 0
        count = int.from_bytes(data[top + 3 : top + 5])
        return data, data[top], struct.unpack_from(f">{count}H", data, top + (8 if data[top] >= _INDEX_LEAF else 12))

    def raw(self, number: int) -> bytes:
        at = (number - 1) * self.page_size % self._chunk_size
        return self._chunk(self.chunk_of(number))[at : at + self.page_size]

    def pages_with_rows(self, root: int) -> set[int]:
        """All leaves lie at one depth, so only the first is read."""
        found, level = set(), [root]
        for _ in range(_MAX_DEPTH):
            sort = self._page(level[0])[1]
            if sort != _TABLE_INTERIOR:
                found.update(level)
            if sort >= _INDEX_LEAF:
                break
            level = [child for number in level for child in self._children(number)]
        return found

    def _children(self, number: int) -> list[int]:
        data, _, cells = self._page(number)
        return [int.from_bytes(data[at : at + 4]) for at in (*cells, 108 if number == 1 else 8)]

    def rows(self, number: int) -> Iterator[tuple[int | bytes, bytes]]:
        """Each row's key and record. A table without rowids has its record for a key."""
        data, sort, cells = self._page(number)
        most = self._usable - 35 if sort == _TABLE_LEAF else (self._usable - 12) * 64 // 255 - 23
        least = (self._usable - 12) * 32 // 255 - 23
        for cell in cells:
            size, at = _varint(data, cell + 4 * (sort == _INDEX_INTERIOR))
            rowid, at = _varint(data, at) if sort == _TABLE_LEAF else (None, at)
            fitting = least + (size - least) % (self._usable - 4)
            local = size if size <= most else fitting if fitting <= most else least
            record, following = bytearray(data[at : at + local]), data[at + local : at + local + 4]
            while len(record) < size:
                overflow = self.raw(int.from_bytes(following))
                record += overflow[4 : self._usable]
                following = overflow[:4]
            whole = bytes(record[:size])
            yield whole if rowid is None else rowid, whole

    def tables(self) -> dict[str, int]:
        """Each table's root page."""
        roots = {}
        for number in () if self.empty else self.pages_with_rows(1):
            for _, record in self.rows(number):
                sort, name, _, root = _columns(record)[:4]
                if sort.decode(self._encoding) == "table" and root:
                    roots[name.decode(self._encoding, "replace")] = int.from_bytes(root)
        return roots


def _columns(record: bytes) -> list[bytes]:
    body, at = _varint(record, 0)
    columns, header_end = [], body
    while at < header_end:
        serial, at = _varint(record, at)
        size = _INTEGER_SIZES[serial] if serial < 12 else (serial - 12) // 2
        columns.append(record[body : body + size])
        body += size
    return columns


def changed_rows(old: Image, new: Image, differing_chunks: set[int]) -> list[Change]:
    """Empty if only something else changed: an index, or the far end of a long value."""
    try:
        before, after = old.tables(), new.tables()
        changes = []
        for table in sorted(before.keys() | after.keys()):
            sides = [
                image.pages_with_rows(roots[table]) if table in roots else set()
                for image, roots in ((old, before), (new, after))
            ]
            same = {
                n
                for n in sides[0] & sides[1]
                if old.page_size == new.page_size
                and (new.chunk_of(n) not in differing_chunks or old.raw(n) == new.raw(n))
            }
            was, now = (
                {k: v for n in side - same for k, v in image.rows(n)}
                for image, side in zip((old, new), sides, strict=True)
            )
            added, removed = len(now.keys() - was.keys()), len(was.keys() - now.keys())
            changed = sum(was[key] != now[key] for key in was.keys() & now.keys())
            if (added or removed or changed or (table in before) != (table in after)) and not table.startswith(
                "sqlite_"
            ):
                changes.append(Change(table, added, removed, changed, "row"))
    except (LookupError, ValueError, struct.error):
        return []
    return changes
