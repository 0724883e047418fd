"""Large content, stored once.

Equal content has one row, found by its digest. Similar content is stored as a patch on a recent
row, its base: the bytes shared at the head and at the tail are counted, and what lies between is
compressed by zstd with the base's middle as its dictionary. A chat that grows at the end therefore
costs its new text, and so, more slowly, does one that is edited in the middle. Chains of patches have
no cap, which would store the whole chat again at each cap; reading splices one buffer in place.
"""

import hashlib
import threading
from typing import Any

from replay_store.database import Database
from replay_store.errors import DamagedStore, StoreError

_CANDIDATES = 64
_CANDIDATE_BYTES = 256 * 2**20
_PROBE = 48
_SHORT = 2**15
"""Bytes, below which zstd's quickest level packs about as tightly."""

_per_thread = threading.local()

_INSERT = "INSERT INTO contents VALUES (NULL, ?, ?, ?, ?, ?, ?)"
_CHAIN = """
    WITH RECURSIVE chain(id, base) AS (
        SELECT id, base FROM contents WHERE id = ?
        UNION ALL
        SELECT c.id, c.base FROM contents c JOIN chain ON c.id = chain.base
        WHERE c.id < chain.id AND chain.id NOT IN ({known})
    )
    SELECT id, digest, head, tail, patch FROM chain JOIN contents USING (id) ORDER BY id
"""


def digest(data: bytes | bytearray) -> bytes:
    return hashlib.sha256(data).digest()[:16]


class Contents:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._guard = threading.RLock()
        self._recent: dict[int, bytes] = {}
        self._longest = 0

    def put(self, data: bytes) -> int:
        """Store `data` and give its row."""
        row = self.find(key := digest(data))
        if row is not None:
            self._remember(row, data, replacing=None)
            return row
        base, old, ends = self._choose_base(data)
        row = self._insert(key, data, base, old, ends)
        self._remember(row, data, replacing=base if 2 * sum(ends) > len(old) else None)
        return row

    def put_version(self, data: bytes, of: bytes) -> None:
        """Store `data`, which is known to be a new version of the content with the digest `of`."""
        if self.find(key := digest(data)) is None:
            # One version in 256 stands alone, so that a page which changes for ever stays quick to read.
            base = self.find(of) if of and key[0] else None
            old = b"" if base is None else self.get(base)
            self._insert(key, data, base, old, _shared_ends(old, data))

    def _insert(self, key: bytes, data: bytes, base: int | None, old: bytes, ends: tuple[int, int]) -> int:
        """`ends` are how many bytes it shares with its base at the head and the tail. Gives the row."""
        head, tail = ends
        packed = _compress(data[head : len(data) - tail], old[head : len(old) - tail])
        fields = (key, len(data), base, head, tail, packed)
        if self._database.holds_the_lock():
            return self._database.insert(_INSERT, fields)
        with self._database.transaction():  # Another writer may have stored it meanwhile.
            return self.find(key) or self._database.insert(_INSERT, fields)

    def by_digest(self, key: bytes) -> bytes | None:
        for row, packed in self._database.rows(
            "SELECT id, CASE WHEN base IS NULL THEN patch END FROM contents WHERE digest = ?", (key,)
        ):
            data = self.get(row) if packed is None else self._decompress(row, packed, b"")
            if digest(data) != key:
                raise self._damaged(row)
            return data
        return None

    def get(self, row: int) -> bytes:
        with self._guard:
            recent = dict(self._recent)
        if row in recent:
            return recent[row]
        chain = self._database.rows(_CHAIN.format(known=",".join(map(str, recent))), (row,))
        if not chain:
            raise self._damaged(row)
        start = chain[0][0]
        data = bytearray(recent.get(start, b""))
        for link, _, head, tail, packed in chain:
            if link not in recent:
                end = len(data) - tail
                data[head:end] = self._decompress(link, packed, bytes(data[head:end]))
        if digest(data) != chain[-1][1]:
            raise self._damaged(row)
        whole = bytes(data)
        self._remember(row, whole, replacing=start)
        return whole

    def forget(self) -> None:
        """Drop the candidates, whose rows a rollback may have taken away."""
        with self._guard:
            self._recent.clear()

    def find(self, key: bytes) -> int | None:
        found = self._database.rows("SELECT id FROM contents WHERE digest = ?", (key,))
        return found[0][0] if found else None

    def _remember(self, row: int, data: bytes, replacing: int | None) -> None:
        with self._guard:
            if replacing is not None:
                self._recent.pop(replacing, None)
            self._recent[row] = data
            self._longest = max(self._longest, len(data))
            may_be_full = self._longest * _CANDIDATES > _CANDIDATE_BYTES
            while len(self._recent) > _CANDIDATES or (
                may_be_full and sum(map(len, self._recent.values())) > _CANDIDATE_BYTES
            ):
                del self._recent[next(iter(self._recent))]

    def _choose_base(self, data: bytes) -> tuple[int | None, bytes, tuple[int, int]]:
        """The candidate that shares most at its ends or, failing that, seems to hold most of `data`."""
        with self._guard:
            candidates = list(reversed(self._recent.items()))
        best: tuple[int | None, bytes, tuple[int, int]] = (None, b"", (0, 0))
        most = max(_PROBE, len(data) // 16 - 1)  # A base that holds less only slows zstd.
        # To share more than the best so far, a candidate must share more at one end. A few bytes more is chance.
        start, end = data[: most // 2], data[-(most // 2) :]
        for row, old in candidates:
            if old.startswith(start) or old.endswith(end):
                head, tail = _shared_ends(old, data)
                if head + tail > most:
                    best, most = (row, old, (head, tail)), head + tail
                    start, end = data[: head + 16], data[-tail - 16 :]
                    if most > len(old) - _PROBE and 3 * most > len(data):
                        return best  # It is that one grown, as a chat grows.
        if 2 * most < len(data):
            probes = [data[at : at + _PROBE] for at in range(len(data) // 10, len(data), len(data) // 5 + 1)]
            for row, old in candidates[:8]:
                promising = probes[0] in old or probes[len(probes) // 2] in old
                if promising and (shared := sum(probe in old for probe in probes) * len(data) // 5) > most:
                    best, most = (row, old, _shared_ends(old, data)), shared
        return best

    def _decompress(self, row: int, packed: bytes, old: bytes) -> bytes:
        import zstandard

        try:
            return zstandard.ZstdDecompressor(dict_data=_dictionary(old)).decompress(packed)
        except (zstandard.ZstdError, MemoryError):
            raise self._damaged(row) from None

    def _damaged(self, row: int) -> StoreError:
        return DamagedStore(
            f"Content {row} of {self._database.path} is damaged. Restore the store from a copy.",
            store=self._database.path,
        )


def _shared_ends(old: bytes, new: bytes) -> tuple[int, int]:
    """How many bytes the two share at the head, and then at the tail."""
    view, limit = memoryview(old), min(len(old), len(new))
    longest = 4 ** min(8, limit.bit_length() // 2)
    head, stride = 0, longest
    while stride:
        if head + stride <= limit and new.startswith(view[head : head + stride], head):
            head += stride
        else:
            stride //= 4
    tail, stride = 0, longest
    while stride:
        end = len(old) - tail
        if head + tail + stride <= limit and new.endswith(view[end - stride : end], 0, len(new) - tail):
            tail += stride
        else:
            stride //= 4
    return head, tail


def _dictionary(old: bytes) -> Any:
    import zstandard

    return zstandard.ZstdCompressionDict(old, zstandard.DICT_TYPE_RAWCONTENT) if len(old) >= 8 else None


def _compress(new: bytes, old: bytes) -> bytes:
    import zstandard

    if len(old) < 8 and len(new) < _SHORT:
        if not hasattr(_per_thread, "compressor"):  # Making one takes as long as a short text does.
            _per_thread.compressor = zstandard.ZstdCompressor(level=1)
        packed: bytes = _per_thread.compressor.compress(new)
        return packed
    if len(old) < 8:
        return zstandard.compress(new)
    # The window and the match tables must span the whole base, or zstd does not see most of it.
    span = min(27, max(12, (len(old) + len(new)).bit_length()))
    parameters = zstandard.ZstdCompressionParameters.from_level(
        3, window_log=span, hash_log=min(span - 2, 24), chain_log=min(span - 2, 24)
    )
    return zstandard.ZstdCompressor(dict_data=_dictionary(old), compression_params=parameters).compress(new)
