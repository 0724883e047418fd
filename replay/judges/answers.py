"""Reads what a judge said. Whatever is not plainly one valid answer is an abstention, never a zero."""

import json
import numbers
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from replay.judges.cases import Answer, Case, Question
from replay.values.differences import shorten

_NUMBER = r"\d{1,9}(?:\.\d{1,20})?"
_MOST_BRACES = 200


def read_value(value: Any, question: Question) -> Answer:
    """A score or a step, alone or as a mapping with `score` or `step`, and optionally `reason` and `mode`."""
    field = _field(question)
    given = {str(k).lower(): v for k, v in value.items()} if isinstance(value, Mapping) else {field: value}
    number, reason = given.get(field), _text(given.get("reason") or given.get("note"))
    if isinstance(number, str) and re.fullmatch(_NUMBER, number.strip()):
        number = float(number)
    if number is None and field in given:
        if not isinstance(question, Case) and isinstance(value, Mapping) and question.passed is not False:
            return Answer(fine=question.status == "finished", reason=reason)
        return Answer(reason=reason or f"It gave no {field}.")
    is_bool = type(number).__name__ in ("bool", "bool_")
    if not (isinstance(number, numbers.Real) or is_bool):
        return unreadable(value)
    amount: Any = number
    if isinstance(question, Case):
        if 0 <= amount <= 1:
            return Answer(score=float(amount), reason=reason)
        return Answer(reason=f"Its score, {number}, is not between 0 and 1.")
    if is_bool or amount not in {step.step for step in question.steps}:
        return Answer(reason=f"It named step {number}, which the run does not have.")
    return Answer(step=int(amount), mode=_text(given.get("mode")), reason=reason)


def read_text(text: str, question: Question) -> Answer:
    """A model may quote a trace, and a trace may hold what looks like an answer. So two that differ are none,
    and neither is one that was only copied out of the trace."""
    field = _field(question)
    text = re.sub(r"^\s*<think>.*?</think>", "", text, flags=re.DOTALL).strip()
    if bare := re.fullmatch(rf"(?:{field}\s*[:=]?\s*)?({_NUMBER})\.?", text, re.IGNORECASE):
        return read_value(bare[1], question)
    found = [(written, each) for written, each in _objects(text) if field in map(str.lower, each)]
    answers = [read_value(each, question) for _, each in found]
    if len({(answer.score, answer.step, answer.fine) for answer in answers}) != 1:
        return unreadable(text)
    if all(written != text and _quoted(written, question) for written, _ in found):
        return unreadable(text)
    return answers[-1]


def unreadable(said: Any) -> Answer:
    return Answer(reason=f"Its answer could not be read: {shorten(repr(said), 200)}")


def _field(question: Question) -> str:
    return "score" if isinstance(question, Case) else "step"


def _text(value: Any) -> str | None:
    return (value.strip() or None) if isinstance(value, str) else None


def _quoted(written: str, question: Question) -> bool:
    def letters(text: str) -> str:
        return re.sub(r"[^\w.{}]", "", text)

    return letters(written) in letters(repr(question))


def _objects(text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    decoder, end = json.JSONDecoder(strict=False), 0
    for brace in islice(re.finditer(r"\{", text), _MOST_BRACES):
        if brace.start() >= end:
            try:
                value, end = decoder.raw_decode(text, brace.start())
            except (ValueError, RecursionError):
                continue
            yield text[brace.start() : end], value
