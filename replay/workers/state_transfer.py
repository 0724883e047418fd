"""Copies the states of a run's resources to another store."""

from collections.abc import Callable

from msgspec.structs import replace

from replay.engine.world.states import Manifest, Scan, States, digest_in
from replay.engine.world.world import NOTE
from replay_store.errors import StoreError
from replay_store.store import Store


def copy_world(
    source: Store, target: Store, source_run: int, target_run: int, change: Callable[[bytes], bytes] = bytes
) -> dict[str, str]:
    """Each part goes through `change`. Gives each state's name in the target, by its name in the source."""

    def write(action: object) -> bool:
        assert callable(action)
        action()
        return True

    here, there = States(source, lambda _: False), States(target, write)
    notes = [(note, source.plain(note.body)) for note in source.notes(NOTE, run=source_run)]
    wanted: list[tuple[str | None, str | None]] = []
    for note, body in notes:
        if not isinstance(body, dict) or not all(isinstance(each, str) for each in body.values()):
            raise StoreError(f"A resource's state in run {source_run} of {source.path} is damaged.")
        wanted.append((note.key, body.get("state")))
    for step in source.steps(source_run):
        for key, touch in step.end.closing.world.items() if step.end else ():
            wanted += [(key, touch.before), (key, touch.after)]

    names: dict[str, str] = {}
    entries: dict[str, str] = {}
    last: dict[str | None, Manifest] = {}
    for resource, state in dict.fromkeys(wanted):
        if state is not None:
            scan = Scan({}, {})
            for name, entry in here.manifest(state).items():
                if digest_in(entry) and entry not in entries:
                    scan.add(name, change(here.part(entry)), entry.rpartition(":")[0])
                    entries[entry] = scan.manifest[name]
                scan.manifest[name] = entries.get(entry, entry)
            names[state], last[resource] = there.keep(scan, last.get(resource, {})), scan.manifest
    for note, body in notes:
        renamed = body | ({"state": names[body["state"]]} if "state" in body else {})
        target.append(replace(note, id=0, run=target_run, body=target.keep(renamed)))
    return names
