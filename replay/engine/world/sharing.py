"""An application's runs share one hold on each real resource, so that it is read only when it has changed."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass, field

from replay.engine.world.resource import Copy
from replay_store.store import Store


@dataclass
class Shared:
    copy: Copy
    state: str = ""
    """The one that `copy` last saw. It is in the store."""
    turn: threading.RLock = field(default_factory=threading.RLock)


_holds: dict[Store, dict[Hashable, Shared]] = {}


def hold(store: Store, identity: Hashable, copy: Copy) -> Shared:
    """`copy` serves if there is none yet."""
    return _holds.setdefault(store, {}).setdefault((identity, copy.key), Shared(copy))


def release(store: Store) -> None:
    """The store is being closed."""
    for shared in _holds.pop(store, {}).values():
        with shared.turn:
            shared.copy.close()
