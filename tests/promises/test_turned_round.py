"""A store in which release 0.1.0 kept a swap of the opposite question inside a `blame`."""

import json

import pytest

import replay
from tests.promises.test_experiments import command, page

__all__ = ["page"]


@pytest.fixture(autouse=True)
def store(unpack):
    unpack("turned-round")


def test_the_swap_and_the_search_that_went_past_it_read_as_inconclusive():
    result = json.loads(command("experiments", 2, "--json"))["result"]
    assert [each["verdict"] for each in result["suspects"]] == ["inconclusive", "fixes"]
    assert (result["verdict"], result["cause"], result["agents"]) == ("inconclusive", [], {})
    assert "opposite question" in " ".join(command("experiments", 2).split())
    assert {each.agent: each.swaps.inconclusive for each in replay.agents().agents} == {"router": [1], "desk": [1]}


def test_it_is_reported_and_gives_no_training_row():
    assert json.loads(command("report", "--out", "report.html", "--json"))["findings"]
    assert replay.export("preferences", "rows.jsonl").count == 0


def test_the_page_shows_it(page):
    for address in ("/runs/1", "/agents", "/clusters", "/experiments", "/experiments/2"):
        page.get(address, follow_redirects=True).raise_for_status()
