"""Searching, paging and folding, and how values are written."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import replay
from replay.recordings.reading import search
from replay.recordings.reading.feeds import calls_of, feeds_of
from replay.recordings.reading.histories import History, Repeat
from replay.recordings.reading.passages import passage_around
from replay.recordings.reading.search import RunQuery, find_runs, find_steps
from replay.values.differences import leaves
from replay_cli.web.markup import h, render
from replay_cli.web.views import values
from replay_cli.web.views.plots import noise_floor
from replay_cli.web.visits import typed_reply
from replay_store.store import Store

LONG = "All work and no play. " * 100


@replay.agent(name=lambda who, text: who)
def speak(who, text):
    if text == "crash":
        raise ValueError("it crashed")
    return text


@replay.system
def chat(turns):
    return len([speak(*turn) for turn in turns])


@pytest.fixture
def store(project):
    with replay.recording():
        chat([("planner", 'say "Grüße"\nnow')])
        chat([("planner", "hello"), ("Writer", LONG + "100%_sure")])
        chat([("writer", "lone \ud800 surrogate")])
        with pytest.raises(ValueError, match="crashed"):
            chat([("critic", "crash")])
    replay.grade(1, True)
    replay.grade(2, False)
    replay.annotate(2, 2, mode="Wrong-Year")
    replay.annotate(3, 1)
    replay.annotate(3, withdraw=True)
    with Store() as opened:
        yield opened


def test_each_filter_keeps_the_runs_that_fit(store):
    for query, runs in [
        ({}, [4, 3, 2, 1]),
        ({"outcome": "failed"}, [4, 2]),
        ({"outcome": "passed"}, [1]),
        ({"outcome": "ungraded"}, [3]),
        ({"outcome": "unfinished"}, [4]),
        ({"agent": "WRITER"}, [3, 2]),
        ({"agent": "planner", "outcome": "failed"}, [2]),
        ({"label": "any"}, [2]),
        ({"label": "none"}, [4, 3, 1]),
        ({"label": "mode:wrong year"}, [2]),
        ({"label": "agent:planner"}, []),
        ({"text": '"GRÜßE"\nnow'}, [1]),
        ({"text": "%_"}, [2]),
        ({"text": "surrogate"}, [3]),
        ({"text": "it crashed"}, [4]),
        ({"text": "' OR 1 --"}, []),
    ]:
        assert [row.id for row in find_runs(store, RunQuery(**query)).rows] == runs, query
    assert find_steps(store, 2, "_SURE") == [2]


@pytest.mark.parametrize("limits", [{"size": 1}, {"size": 2}, {"size": 3}, {"patience": 0}])
def test_pages_hold_every_run_once_even_if_a_search_is_cut_short(store, limits):
    pages = [find_runs(store, RunQuery(text="r"), **limits)]
    while pages[-1].older:
        pages.append(find_runs(store, RunQuery(text="r", before=pages[-1].older), **limits))
    assert [row.id for page in pages for row in page.rows] == [4, 3, 2, 1]
    assert len(pages) > 1


def test_replays_are_counted_under_their_parent_and_not_listed(team):
    replay.swap(2, "planner", {"year": 2024})
    with Store() as store:
        assert [(row.id, row.replays) for row in find_runs(store, RunQuery(task="T2")).rows] == [(2, 2)]
        assert [row.id for row in find_runs(store, RunQuery(parent=2)).rows] == [7, 6]


def test_passages_join_up_and_fold_what_the_one_before_showed(project):
    with replay.recording():
        chat([("a", LONG + "more " * n) for n in range(45)])
    with Store() as store:
        passages = [passage_around(store, store.run(1), step) for step in (20, 21, 45)]
    assert [entry.step.step for each in passages for entry in each.entries] == list(range(1, 46))
    assert passages[0].entries[0].repeats == []
    assert passages[1].entries[0].repeats == [Repeat(("text",), len(LONG) + 19 * 5, 20, "brief")]


def test_a_history_that_was_edited_is_folded_only_up_to_the_edit():
    turns = [{"role": "user", "content": f"turn {n}"} for n in range(4)]
    history = History()
    history.add({"messages": turns}, 1, "brief")
    edited = [*turns[:2], {"role": "user", "content": "turn 2, changed"}, turns[3]]
    repeats = list(history.repeats({"messages": edited}))
    assert repeats == [Repeat(("messages",), 2, 1, "brief")]
    assert "turn 2, changed" in render(values.folded({"messages": edited}, repeats))


TEXT = st.text(alphabet='<>&"ab 1/=', min_size=1).map(lambda text: f"x{text}")
KEYS = st.sampled_from(["role", "content", "text", "<b>", "name"])
VALUES = st.recursive(TEXT | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))


@given(VALUES)
def test_an_unfolded_value_shows_all_its_text_and_none_as_markup(value):
    written = render(values.whole(value))
    assert set(re.findall(r"</?(\w*)", written)) <= {"div", "span", "code", "dl", "dt", "dd", "ol", "li"}
    shown = html.unescape(re.sub(r"<[^>]*>", "", written)).replace('\\"', '"')
    for leaf in leaves(value):
        assert str(leaf) in shown


def test_a_wide_and_deep_value_is_folded_and_says_so():
    value = {f"k{a}": [{f"field{c}": "some words " * 3 for c in range(9)} for _ in range(9)] for a in range(9)}
    written = render(values.folded(value))
    assert written.count("<dt>") < 30
    assert "Show 8 more fields" in written


def test_hidden_characters_are_shown_and_attributes_cannot_be_left():
    assert render(h("p", "a\u202eb\ud800", title='"><x')) == '<p title="&quot;&gt;&lt;x">a\\u202eb\\ud800</p>'


def test_an_edit_keeps_the_line_ends_of_the_recorded_reply():
    assert typed_reply("a\nc", "a\r\nb") == "a\r\nc"
    assert typed_reply("a\nc", "a\nb") == "a\nc"


def test_of_a_large_store_the_agents_page_reads_the_newest_runs_and_all_that_were_swapped(team, monkeypatch):
    replay.swap(2, "planner", {"year": 2024})
    with Store() as store:
        assert search.newest_and_swapped(store) is None
        monkeypatch.setattr(search, "NEWEST", 2)
        assert [run.id for run in search.newest_and_swapped(store)] == [2, 4, 5]


def test_the_calls_alone_have_the_agents_of_the_whole_graph(team):
    with Store() as store:
        calls, whole = (each(store, store.run(1)) for each in (calls_of, feeds_of))
    assert calls.members == whole.members
    assert [[feed.fed_by for feed in each.steps.values()] for each in (calls, whole)] == [
        [[], [], [2]],
        [[], [1], [1, 2]],
    ]


@pytest.mark.parametrize(("interval", "is_noise"), [((-0.01, 0.3), True), ((0.01, 0.9), False), ((-0.9, -0.01), False)])
def test_a_value_lies_in_its_noise_floor_just_when_its_interval_holds_zero(interval, is_noise):
    value = 0.2 if interval[1] > 0 else -0.2
    low, high = noise_floor(value, interval)
    assert (low <= value <= high) == is_noise
