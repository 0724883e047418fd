"""Replaces another library's function for as long as something is being recorded."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def patched(owner: Any, name: str, replace: Callable[[Any], Any]) -> Iterator[None]:
    """Replace an attribute with `replace(original)`. If another has patched over it since, it stays."""
    original, own = getattr(owner, name), vars(owner).get(name)
    replacement = functools.wraps(original)(replace(original))
    setattr(owner, name, staticmethod(replacement) if isinstance(own, staticmethod | classmethod) else replacement)
    try:
        yield
    finally:
        if getattr(owner, name) is replacement:
            if own is None:
                delattr(owner, name)  # It was inherited.
            else:
                setattr(owner, name, own)
