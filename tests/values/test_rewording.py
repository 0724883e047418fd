import json
import re
from functools import partial
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.values.rewording import has_prose, keeps_the_facts, reframed, reworded, vary


def again(value, seed=0):
    return reworded(value, partial(vary, dice=Random(seed)))


@pytest.mark.parametrize(
    "value",
    [
        "billing",
        "refund request",
        "New York City",
        "Bank of America",
        "12 345.6",
        "2024-03-01",
        "SELECT name FROM users WHERE year is null",
        "select sum(total) from orders where region = 'north'",
        "for item in items:\n    print(item)",
        "const total = a + b;\nreturn total;",
        "git commit -m fixed",
        "```python\nthis is not touched\n```",
        '{"route": "in progress", "year": 2024}',
        {"city": "north east", "tool_calls": [{"name": "search", "arguments": {"year": 2024}}]},
        [1, 2.5, None, True],
        "",
    ],
    ids=repr,
)
def test_names_numbers_and_code_are_left_alone(value):
    assert (has_prose(value), again(value)) == (False, value)


@pytest.mark.parametrize(
    ("value", "shape"),
    [
        ("Double the number.", r".+Double the number\..+"),
        ("Select the rows from 2024.", r".+Select the rows from 2024\..+"),
        ("先把这个数字乘以二。", r".+先把这个数字乘以二。.+"),
        ("PLAN: add them up", r"PLAN: .+add them up.+"),
        (
            "Thought: I should look it up.\nAction: search\nInput: cats",
            r"Thought: .+up\..+\nAction: search\nInput: cats",
        ),
        ("Use this query.\n```sql\nselect 1\n```", r".+Use this query\..+\n```sql\nselect 1\n```"),
        ("<plan>add them up</plan>", r"<plan>.+add them up.+</plan>"),
        ("1. add them up\n2. halve the sum", r".+\n1\. add them up\n+2\. halve the sum\n.+"),
    ],
    ids=repr,
)
def test_prose_is_framed_and_what_a_program_parses_stays_in_place(value, shape):
    assert all(re.fullmatch(shape, again(value, seed), re.DOTALL) for seed in range(20))


@pytest.mark.parametrize("as_text", [False, True])
def test_in_a_structure_only_sentences_change(as_text):
    plan = {"route": "north east", "year": 2024, "steps": ["Add the two totals."]}
    changed = json.loads(again(json.dumps(plan))) if as_text else again(plan)
    assert changed | {"steps": plan["steps"]} == plan
    assert "Add the two totals." in changed["steps"][0] != "Add the two totals."


def test_even_one_short_sentence_seldom_gets_the_same_rewording_twice():
    assert len({again("Double it.", seed) for seed in range(40)}) >= 38


@given(
    st.lists(st.sampled_from(["add", "the", "Paris", "3.5", "sum.", "Then", "\n", "x_y", "Note:", "- "])), st.integers()
)
def test_every_word_stays_in_order_and_no_number_is_added(words, seed):
    text = " ".join(words)
    changed = again(text, seed)
    left = iter(changed.split())
    assert all(word in left for word in text.split())
    assert re.findall(r"\d", changed) == re.findall(r"\d", text)


@pytest.mark.parametrize(
    ("paraphrase", "sound"),
    [
        ("For Paris, sum `total` over 2024.", True),
        ("For Paris, sum `total` over 2023.", False),
        ("For Paris, sum `total` over 2024 in 3 steps.", False),
        ("For France, sum `total` over 2024.", False),
        ("For Paris, sum the totals over 2024.", False),
    ],
)
def test_a_paraphrase_must_keep_names_numbers_and_code(paraphrase, sound):
    assert keeps_the_facts("Add up `total` for Paris in 2024.", paraphrase) is sound


ASKED = "Do this now: double it"


@pytest.mark.parametrize(
    ("request_", "kept"),
    [
        ([{"role": "system", "content": ASKED}, {"role": "user", "content": "Go."}], 0),
        ([("system", ASKED), ("human", ASKED)], 0),
        ([{"role": "user", "content": [{"type": "text", "text": ASKED}]}, {"role": "assistant", "content": ASKED}], 1),
        ([{"role": "user", "content": '{"steps": ["double it"]}'}, {"role": "tool", "content": ASKED}], 1),
    ],
)
def test_only_the_users_last_turn_is_framed_anew(request_, kept):
    framed = [reframed(request_, str(seed)) for seed in range(8)]
    assert all(each[kept] is request_[kept] for each in framed) and len(set(map(str, framed))) > 3


@pytest.mark.parametrize("value", ["billing", "tech support", ["double it now"], 3, {"steps": [ASKED]}])
def test_a_label_or_data_is_not_framed(value):
    assert reframed(value) is value
