"""Facts that format 1 keeps under `extra`, or once kept only in a message, are fields of what is read."""

import json

import pytest

from replay_store.records import Closing, Opening, Run, RunDetails, RunEnd, Setup, Step, StepEnd
from replay_store.store import Store


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "facts.db", "create") as opened:
        yield opened


def test_fields_are_stored_under_extra_and_read_back_as_fields(store):
    setup = Setup(from_run=4, foreign={"file": "theirs.db"}, trace="t1", untimed=True, extra={"format": "chat"})
    opening, closing = Opening(span="s1", merged_spans=("s2",), entry=3), Closing(salvaged=2)
    run = store.append(Run(system="team:solve", started_at=1.0, setup=setup))
    store.append(Step(run=run, step=1, kind="agent", name="planner", opening=opening))
    store.append(StepEnd(run=run, step=1, closing=closing))

    [stored] = store.database.rows("SELECT setup, opening, closing FROM runs, step_starts, step_ends")
    assert [json.loads(each) for each in stored] == [
        {"extra": {"format": "chat", "from_run": 4, "foreign": {"file": "theirs.db"}, "trace": "t1", "untimed": True}},
        {"extra": {"id": "s1", "also": ["s2"], "entry": 3}},
        {"extra": {"salvaged": 2}},
    ]
    [step] = store.steps(run)
    assert (store.run(run).setup, step.opening, step.end.closing) == (setup, opening, closing)


@pytest.mark.parametrize(
    ("error", "stop"),
    [
        ("Its process exited with status 3.", "died"),
        ("The call was cancelled.", "cancelled"),
        ("The command ended before the run did.", None),
    ],
)
def test_a_stop_that_only_the_error_told_is_named(store, error, stop):
    run = store.append(Run(system="team:solve", started_at=1.0))
    store.append(RunEnd(run=run, status="interrupted", error=error, ended_at=2.0))
    assert store.run(run).end.details.stop == stop


def test_facts_that_only_a_message_told_are_recovered(store):
    run = store.append(Run(system="team:solve", started_at=1.0))
    store.append(Step(run=run, step=1, kind="tool", name="ask", opening=Opening(unstorable="`db.lock` is a lock")))
    details = RunDetails(
        warnings=("ask ran live on a stateful Chat, which the reused calls before it did not update.",)
    )
    store.append(RunEnd(run=run, status="error", error="KeyError: 'a: b'", ended_at=2.0, details=details))

    end = store.run(run).end
    assert (end.details.missed_updates, end.error_type) == (True, "KeyError")
    assert store.steps(run)[0].opening.unstorable_path == "db.lock"
