"""Acts on a library when the program imports it, so that we never import one ourselves.

wrapt's post-import hooks cannot be taken back. Its finder and its table of hooks are shared by the whole process, and
it installs that finder only once: left in, it outlasts the recording; taken out, it silences the program's own hooks.
"""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


@contextmanager
def when_imported(names: Collection[str], act: Callable[[ModuleType], None]) -> Iterator[None]:
    """Call `act` on each of these modules that is loaded now, or that is loaded inside the block."""
    finder = _Finder(names, act)
    sys.meta_path.insert(0, finder)
    try:
        for name in names:
            if (module := sys.modules.get(name)) is not None:
                act(module)
        yield
    finally:
        finder.names = ()
        with suppress(ValueError):
            sys.meta_path.remove(finder)


class _Finder:
    def __init__(self, names: Collection[str], act: Callable[[ModuleType], None]) -> None:
        self.names, self.act = names, act

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.names:
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec is not None and spec.loader is not None:
            loader: Any = _Loader(spec.loader, self)
            spec.loader = loader
        return spec


class _Loader:
    def __init__(self, loader: Any, finder: _Finder) -> None:
        self._loader, self._finder = loader, finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if name in self._finder.names:
            self._finder.act(sys.modules.get(name, module))
