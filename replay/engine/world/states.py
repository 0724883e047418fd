"""States of resources in the store, each part stored once.

A state is a manifest that names its parts by digest, and is itself named by its own. A part that changes
is stored as a patch on what it was.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

from replay_store import contents
from replay_store.errors import StoreError
from replay_store.store import Store

MAX_BYTES = 2**30
"""Of one resource."""

Manifest = dict[str, str]
"""For each part, `FACTS:DIGEST`. Either may be empty."""


class Scan(NamedTuple):
    manifest: Manifest
    fresh: dict[str, bytes]
    """By digest, the parts that the last scan may not have had."""

    def add(self, name: str, data: bytes, facts: str = "") -> None:
        digest = contents.digest(data).hex()
        self.manifest[name], self.fresh[digest] = f"{facts}:{digest}", data


def digest_in(entry: str) -> str:
    return entry.rpartition(":")[2]


class States:
    def __init__(self, store: Store | None, write: Callable[[Callable[[], object]], bool]) -> None:
        """`write` carries out a write and says whether it did. What it does not write is held in memory."""
        self._store = store
        self._write = write
        self._held: dict[str, bytes] = {}
        self._manifests: dict[str, Manifest] = {}

    def keep(self, scan: Scan, previous: Manifest) -> str:
        """Store a state, and give its name."""
        text = json.dumps(scan.manifest, separators=(",", ":"), sort_keys=True).encode()
        state = contents.digest(text).hex()
        self._cache(state, scan.manifest)
        store = self._store
        if store is not None and store.contents.find(bytes.fromhex(state)) is not None:
            return state  # A manifest is committed after its parts.

        def write() -> None:
            assert store is not None
            parts = [
                (data, bytes.fromhex(digest_in(previous.get(name, ""))))
                for name, entry in scan.manifest.items()
                if (data := scan.fresh.get(digest_in(entry))) is not None
            ]
            before = json.dumps(previous, separators=(",", ":"), sort_keys=True).encode()
            store.put_versions([*parts, (text, contents.digest(before))])

        if not self._write(write):
            self._held |= scan.fresh | {state: text}
        return state

    def part(self, entry: str) -> bytes:
        digest = digest_in(entry)
        if digest in self._held:
            return self._held[digest]
        try:
            data = self._store.contents.by_digest(bytes.fromhex(digest)) if self._store else None
        except ValueError:
            data = None
        if data is None:
            raise StoreError(
                f"Part of a resource's state ({digest:.40}) is missing from the store. Restore it from a copy."
            )
        return data

    def manifest(self, state: str) -> Manifest:
        if state not in self._manifests:
            try:
                manifest = json.loads(self.part(state))
            except (ValueError, RecursionError):
                manifest = None
            if not isinstance(manifest, dict) or not all(isinstance(entry, str) for entry in manifest.values()):
                raise StoreError(f"The state {state} of a resource is damaged. Restore the store from a copy.")
            self._cache(state, manifest)
        return self._manifests[state]

    def _cache(self, state: str, manifest: Manifest) -> None:
        self._manifests.pop(state, None)
        self._manifests[state] = manifest
        if len(self._manifests) > 16:
            del self._manifests[next(iter(self._manifests))]
