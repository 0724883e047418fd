"""Outputs that are wrong by construction, made from a right one, for trying a check."""

import re
from contextlib import suppress
from typing import Any


def forgeries(task_input: Any, expected: Any, good: Any, other: Any) -> dict[str, Any]:
    """By what is wrong with each. All are plain values; `other` is an expected answer that differs."""
    made: dict[str, Any] = {"nothing at all": type(good)()} if isinstance(good, str | list) else {}
    if isinstance(good, str):
        made["a refusal"] = "I don't know."
        if isinstance(task_input, str):
            made["the question repeated"] = task_input
        made |= _from_text(good, expected, other)
    elif isinstance(good, bool):
        made["the opposite"] = not good
    elif isinstance(good, int | float) and good == expected:
        made["a wrong number"] = good * 10 + 1
    return {fault: output for fault, output in made.items() if differ(output, good) and differ(output, expected)}


def differ(first: Any, second: Any) -> bool:
    """Whether no fair check would take one answer for the other. A list may be of answers that are all right."""
    return _readings(first).isdisjoint(_readings(second))


def _readings(answer: Any) -> set[object]:
    if isinstance(answer, list) and answer:
        return set[object]().union(*map(_readings, answer))
    text = " ".join(str(answer).casefold().split()).rstrip(".")
    with suppress(ValueError):
        return {text, float(text.replace(",", ""))}
    return {text}


def _from_text(good: str, expected: Any, other: Any) -> dict[str, str]:
    right, wrong = as_text(expected), as_text(other)
    found = right and re.compile(rf"(?<!\w){re.escape(right)}(?!\w)", re.IGNORECASE)
    if not found or not found.search(good):
        return {}
    changes = {"the answer denied": f"not {right}"}
    if re.fullmatch(r"-?\d+", right):
        changes["a longer number that holds the answer"] = f"{right}1" if int(right[:20]) else "10"
    if wrong:
        changes["two answers at once"] = f"{wrong} or {right}"
    return {fault: text.join(found.split(good)) for fault, text in changes.items()}


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip() if isinstance(value, str | int | float) else ""
