"""What every resource has, and the protocol for a user's own."""

import itertools
import json
import os
import weakref
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from replay.engine.context import current
from replay.engine.world.states import Manifest, Scan, States
from replay_store.codec import secrets
from replay_store.errors import ReplayError
from replay_store.records import Change

if TYPE_CHECKING:
    from replay.engine.world.world import World

PRIVATE_PATHS = "REPLAY_PRIVATE_PATHS"
"""Set in a run that a command started, for processes that the program starts: real paths to private ones."""

MAX_CHANGES = 50
"""Listed for one step and one resource."""

declared: "weakref.WeakValueDictionary[int, Resource]" = weakref.WeakValueDictionary()
"""In the order they were made. One made inside a run is not here: it joins when it is first used."""

_numbers = itertools.count()


def current_world() -> "World | None":
    frame = current()
    return frame.session.world if frame is not None and frame.session is not None else None


class Resource:
    """State that a replay can restore. For your own, subclass this with `save` and `restore`."""

    __stored_as__ = "replay.world.resources:Resource"

    name: str = ""
    """What it is called in the store. By default, the name of its class."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        resource = super().__new__(cls)
        world = current_world()
        if world is None or not world.started or world.session.closed:
            declared[next(_numbers)] = resource
        return resource

    def save(self) -> Mapping[str, bytes]:
        """The state now, in named parts. Equal states must give equal bytes."""
        raise NotImplementedError(f"{type(self).__name__} needs a save() method")

    def restore(self, parts: Mapping[str, bytes], folder: Path) -> None:
        """From now on, work on a private copy that has this state, and leave the real thing alone.

        `folder` is for its files, if it needs any. It is the same throughout a run, and is removed after it.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a restore() method")

    def clean_up(self) -> None:
        """The run is over: remove what `restore` made outside its folder. Not called if the run is killed."""

    def _copy(self, world: "World") -> "Copy":
        return Copy(self)

    @property
    def _identity(self) -> Hashable:
        """The same for two declarations of one thing."""
        return id(self)


class Copy:
    """One run's hold on a resource: the real thing until `restore` is first called, then a private one."""

    on_disk = False
    """It is reached only through `location`, and so is not made until someone asks for that."""
    is_shareable = False
    """One may serve all the runs of an application, since `scan` gives None where nothing has changed."""
    _was_restored = False

    def __init__(self, resource: Resource) -> None:
        self.resource = resource
        self.key = self.name = resource.name or type(resource).__name__
        """`key` finds it again in a replay; `name` is for people."""

    def scan(self) -> Scan | None:
        """The state now, or None if it is known not to have changed since the last scan or restore."""
        scan = Scan({}, {})
        for name, data in self.resource.save().items():
            scan.add(name, secrets.hide_in_file(data))
        return scan

    def forget(self) -> None:
        """The next scan is to give every part."""

    def restore(self, state: str, states: States, location: Path, shared: Path) -> None:
        """`shared` is a folder in which the runs of one command may leave things for each other."""
        parts = {name: secrets.reveal_bytes(states.part(entry)) for name, entry in states.manifest(state).items()}
        location.mkdir(exist_ok=True)
        self._was_restored = True
        self.resource.restore(parts, location)

    def changes(self, before: Manifest, after: Manifest, states: States) -> list[Change]:
        return [
            Change(
                name,
                added=int(name not in before),
                removed=int(name not in after),
                changed=int(name in before and name in after),
            )
            for name in sorted(before.keys() | after.keys())
            if before.get(name) != after.get(name)
        ]

    def path_to(self, part: object) -> tuple[str | int, ...] | None:
        """Where this very object lies in the resource, if it does."""
        return None

    def at(self, path: tuple[str | int, ...]) -> object:
        raise LookupError(path)

    def covers(self, real: Path) -> bool:
        """Whether that file is part of this resource."""
        return False

    def has_unsaved_changes(self) -> bool:
        """Whether the program has made changes that a scan cannot see."""
        return False

    def leave(self, location: Path) -> None:
        """Put whatever else a person would want to look at in a copy that is kept."""

    def close(self) -> None:
        if self._was_restored:
            self.resource.clean_up()


class Located(Resource):
    """One that the program reaches by an address, so that a private copy need not be made until that is asked for."""

    def _private_location(self) -> Path | None:
        if (world := current_world()) is not None:
            return world.reach(self)
        if PRIVATE_PATHS not in os.environ:
            return None
        private = json.loads(os.environ[PRIVATE_PATHS]).get(str(self._identity))
        if private is None:
            raise ReplayError(f"{self.name} has no private copy in this process. Start it from a tool with uses=.")
        return Path(private)


class OnDisk(Located):
    def __init__(self, path: str | os.PathLike[str], *, name: str | None = None) -> None:
        self._real = Path(path).expanduser().resolve()
        self.name = name or self._real.name

    @property
    def path(self) -> Path:
        """Where to find it: the private copy in a run that a command started, else the real one."""
        return self._private_location() or self._real

    @property
    def _identity(self) -> Hashable:
        return self._real
