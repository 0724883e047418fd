"""What is taken for a key, and what is not."""

import itertools
import json
import string
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay_store.codec.decode import decode
from replay_store.codec.encode import encode_arguments, encode_result
from replay_store.codec.scrubber import blanked, scrub_json, scrub_text

PLACES = [
    "postgresql://app:%s@db.internal/shop",
    "redis://:%s@cache:6379/0",
    "host=db user=app password=%s dbname=shop",
    "Server=db;User Id=app;Pwd=%s;",
    "404 for url 'https://maps.example/v1?q=x&key=%s'",
    "Illegal header value b'Bearer %s\\n'",
    "Headers([(b'x-api-key', b'%s')])",
    "Authorization: Basic %s",
    "Settings(model='small', openai_api_key='%s')",
    '{"client_secret": "%s"}',
    json.dumps(json.dumps({"accessToken": "%s"})),
    "export STRIPE_KEY=%s\n",
    "Incorrect API key provided: sk-proj-%s.",
    "-----BEGIN PRIVATE KEY-----\n%s\n0123456789abcdef\n-----END PRIVATE KEY-----",
]
HOLDERS = [
    lambda text: text,
    lambda text: {"deep": [(text,)]},
    lambda text: text.encode(),
    lambda text: {text: 1},
    lambda text: {1: {text}},
]
FRESH = itertools.count()
KEYS = st.text(string.ascii_letters + string.digits, min_size=18, max_size=30).map("Q7".__add__)


def stored(value):
    return scrub_json(encode_result(value).text)


@given(KEYS, st.sampled_from(PLACES), st.sampled_from(HOLDERS))
def test_a_key_is_told_by_its_place_and_comes_back_in_a_process_that_has_met_it(key, place, holding):
    key += str(next(FRESH))  # One that was met already would be found anywhere.
    value = holding(place % key)
    text = stored(value)
    assert text != encode_result(value).text and key.encode() not in text
    assert scrub_json(text) is text
    assert decode(json.loads(text)) == value


@pytest.mark.parametrize(
    "value",
    [
        {"next_page_token": "Cg4KCjEyMzQ1Njc4OTA", "cache_key": "a1b2c3d4e5f6a7b8", "key": "quarterly-report-2024"},
        {"max_tokens": "1000000000000", "token": "<|endoftext|>", "secret": "the butler did it", "password": "string"},
        {"required": ["password", "email_address"], "api_key": "OPENAI_API_KEY", "PWD": "/home/someone/project"},
        'client = Client(api_key=os.environ["API_KEY"], password=user.password, token=make_token2(user))',
        {"prior_authorization": "not_required", "code": "password = password1"},
        'secret = input("Password: ") + other + "x"',
        "postgresql://user:password@localhost, redis://:${REDIS_PASSWORD}@cache and http://host:80?to=a@b.example",
        "The password: whatever you like. Basic understanding of the bearer bonds; see task-1234567890123456789012.",
    ],
)
def test_cursors_placeholders_code_and_prose_are_left_alone(value):
    assert stored(value) == encode_result(value).text


def test_a_variables_key_is_known_in_each_form_and_may_be_rotated(monkeypatch):
    def forms(key):
        monkeypatch.setenv("MOUNTED_KEY", f"{key}\n")
        monkeypatch.setenv("SHOP_DATABASE", f"mysql://app:{quote(key[::-1], safe='')}@db/shop")
        return [key, quote(key, safe=""), key[::-1]]

    text = stored(forms("first/key+of=some length"))
    assert b"first" not in text and b"tsrif" not in text
    rotated = forms("second/key+of=some length")
    assert decode(json.loads(text)) == rotated


def test_a_key_that_was_masked_in_an_argument_is_known_in_an_error():
    encode_arguments({"api_key": "masked-on-the-way-in"})
    assert "masked-on" not in scrub_text("The service refused masked-on-the-way-in.")


def test_a_key_that_holds_another_is_hidden_whole():
    stored({"password": "Inner7Inner7"})
    assert b"outer" not in stored([{"api_key": "Inner7Inner7-outer"}, "ftp://a:outer-Inner7Inner7@b"])


def test_pages_of_a_database_keep_their_length():
    page = b"\0\x0dpostgres://app:hunter2hunter2@db/x\x1b\x05password=runs0nInto"
    assert blanked(page) == page.replace(b"hunter2hunter2", b"*" * 14)


def test_lookalikes_can_be_kept(monkeypatch):
    monkeypatch.setenv("REPLAY_KEEP_LOOKALIKES", "1")
    assert b"made-up-1" in stored({"password": "made-up-1", "dsn": "mysql://a:made-up-1@db"})
