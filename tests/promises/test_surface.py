"""Every name, argument, flag, route, column and JSON field of each release is still there.

surface.py says how to add a release. A file in surfaces/ is never edited.
"""

import json
from pathlib import Path

import msgspec
import pytest

import replay
from tests.promises.surface import arguments, broken_promises, json_fields, library, surface

RELEASES = Path(__file__).with_name("surfaces")


def released(version):
    return json.loads((RELEASES / f"{version}.json").read_text())


@pytest.mark.parametrize("version", sorted({"0.1.0", *(file.stem for file in RELEASES.glob("*.json"))}))
def test_all_that_was_released_is_still_there(version):
    pytest.importorskip("uvicorn")
    broken = broken_promises(released(version), surface())
    assert not broken, "\n".join(broken)


def test_a_lost_name_is_noticed(monkeypatch):
    monkeypatch.setattr(replay, "__all__", [name for name in replay.__all__ if name != "swap"])
    broken = broken_promises(released("0.1.0"), dict(library()))
    assert {"names: swap is gone", "function swap: gone", "json swap.trials[]: gone"} <= set(broken)


@pytest.mark.parametrize(
    ("today", "broken"),
    [
        (lambda run, step=None, more=None, *, store=None, new=None: ..., []),
        (lambda run=None, step=None, store=None: ..., []),
        (lambda run, step=None: ..., ["f: store= is gone"]),
        (lambda run, *, step=None, store=None: ..., ["f: 1:step is gone"]),
        (lambda run, new=None, step=None, *, store=None: ..., ["f: 1:step is gone"]),
        (lambda run, /, step=None, *, store=None: ..., ["f: run= is gone"]),
        (lambda run, step, *, store=None: ..., ["f requires: step is new"]),
        (lambda run, step=None, *, store=None, new: ..., ["f requires: new is new"]),
    ],
)
def test_arguments_may_be_added_but_no_old_call_may_break(today, broken):
    before = dict(arguments("f", lambda run, step=None, *, store=None: ...))
    assert broken_promises(before, dict(arguments("f", today))) == broken


def test_a_field_that_is_lost_deep_in_a_result_is_noticed():
    def result(*fields):
        trial = msgspec.defstruct("Trial", fields)
        return dict(json_fields("f", msgspec.defstruct("Result", [("trials", list[trial] | None)])))

    assert broken_promises(result("run"), result("run", "arm")) == []
    assert broken_promises(result("run", "arm"), result("run")) == ["json f.trials[]: arm is gone"]
