"""A value that is converted with a `like` keeps what plain JSON does not show."""

from collections import deque
from dataclasses import dataclass, field
from functools import cached_property

import pydantic
import pytest

from replay.values.conversion import conform
from replay_store.codec.encode import encode
from replay_store.codec.plain import plain_value


@dataclass
class Note:
    text: str
    length: int = field(init=False)
    source: str = field(init=False, default="")

    def __post_init__(self):
        self.length, self._upper, self._tries = len(self.text), self.text.upper(), 0

    @cached_property
    def words(self):
        return self.text.split()


def note(text):
    made = Note(text)
    made.source, made._tries, made.seen_by = "web", 2, "critic"
    return made


class Reply(pydantic.BaseModel, extra="allow"):
    text: str
    mood: str = "calm"
    _request: str = ""


class Signed(Reply):
    pass


def reply(text):
    made = Signed(text=text, signature=("a", "b"))
    made._request = "r1"
    return made


class Cited(str):
    pass


def cited(text):
    made = Cited(text)
    made.sources = ["web"]
    return made


@pytest.mark.parametrize(
    ("make", "annotation", "edit"),
    [
        (note, Note, lambda plain: plain | {"text": "better"}),
        (reply, Reply, lambda plain: plain | {"text": "better"}),
        (cited, str, lambda plain: "better"),
        (lambda text: deque([text], 3), deque[str], lambda plain: ["better"]),
    ],
)
def test_an_edit_changes_nothing_else(make, annotation, edit):
    old = make("bad")
    assert encode(conform(plain_value(old), annotation, old)).digest == encode(old).digest
    new = conform(edit(plain_value(old)), annotation, old)
    assert (encode(new).tree, encode(old).tree) == (encode(make("better")).tree, encode(make("bad")).tree)


def test_what_was_worked_out_from_the_old_value_is_not_kept():
    old = note("bad")
    assert (old.words, conform({"text": "much better"}, Note, old).words) == (["bad"], ["much", "better"])
