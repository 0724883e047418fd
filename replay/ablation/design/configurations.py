"""A configuration is one way to set a system's modules and settings. A module may be a group of several."""

import itertools
from collections.abc import Iterable, Mapping

from msgspec import Struct

from replay.wording import listing
from replay_store.errors import InputError

Names = str | Iterable[str]
"""Names, or text such as "a,b"."""

Modules = dict[str, frozenset[str]]
"""What is measured, each with the agents, tools and switches that it turns off."""


class Configuration(Struct, frozen=True):
    off: frozenset[str] = frozenset()
    settings: tuple[tuple[str, str], ...] = ()

    @staticmethod
    def of(off: Names, settings: Mapping[str, object]) -> "Configuration":
        return Configuration(frozenset(names_in(off)), tuple(sorted((k, str(v)) for k, v in settings.items())))

    def without(self, *modules: frozenset[str]) -> "Configuration":
        return Configuration(self.off.union(*modules), self.settings)

    @property
    def label(self) -> str:
        switched = f"without {listing(sorted(self.off))}" if self.off else "everything on"
        return ", ".join([switched, *(f"{name}={value}" for name, value in self.settings)])


def names_in(given: Names, separator: str = ",") -> list[str]:
    parts = [part.strip() for each in ([given] if isinstance(given, str) else given) for part in each.split(separator)]
    return list(dict.fromkeys(filter(None, parts)))


class Choice:
    """The modules that the user asked for: those named, or else all that the runs find."""

    def __init__(self, modules: Names | None, groups: Mapping[str, Names] | None, held_off: frozenset[str]) -> None:
        self.is_open = modules is None
        self._held_off = held_off
        self.named: Modules = {name: frozenset(names_in(members)) for name, members in (groups or {}).items()}
        if modules is not None:
            listed = {name: self.named.get(name, frozenset(names_in(name, "+"))) for name in names_in(modules)}
            self.named = listed | self.named
        if not (self.is_open or self.named) or not all(self.named.values()):
            raise InputError("--modules and --group each need at least one name, as in --modules critic,scout.")
        if both := self.members & held_off:
            raise InputError(f"{listing(sorted(both))} cannot be both measured and held off. Take it out of --off.")

    @property
    def members(self) -> frozenset[str]:
        return frozenset[str]().union(*self.named.values())

    @property
    def plan(self) -> dict[str, object]:
        return {"modules": {name: sorted(members) for name, members in self.named.items()}, "find": self.is_open}

    def modules(self, seen: Iterable[str]) -> Modules:
        taken = self.members | self._held_off
        found = {name: frozenset([name]) for name in seen if self.is_open and name not in taken}
        if clash := found.keys() & self.named.keys():
            raise InputError(f"The group {min(clash)} has the name of a module that is not in it. Rename the group.")
        return found | self.named


def disjoint(modules: Modules) -> Modules:
    """As many as can be taken without counting anything twice, the smallest first."""
    chosen: Modules = {}
    for name in sorted(modules, key=lambda name: len(modules[name])):
        if all(modules[name].isdisjoint(other) for other in chosen.values()):
            chosen[name] = modules[name]
    return chosen


def pairs_of(modules: Modules) -> list[tuple[str, str]]:
    return [(a, b) for a, b in itertools.combinations(modules, 2) if modules[a].isdisjoint(modules[b])]


def ablations(full: Configuration, modules: Modules, pairs: bool = False) -> list[Configuration]:
    """All on, each module off, with `pairs` each two off, and all off."""
    singles = [full.without(members) for members in modules.values()]
    doubles = [full.without(modules[a], modules[b]) for a, b in pairs_of(modules)] if pairs else []
    return list(dict.fromkeys([full, *singles, *doubles, full.without(*modules.values())]))


def subsets(full: Configuration, modules: Modules) -> list[Configuration]:
    """Each at the index whose bits are the modules that are on."""
    members = list(modules.values())
    return [
        full.without(*(each for bit, each in enumerate(members) if not subset >> bit & 1))
        for subset in range(2 ** len(members))
    ]
