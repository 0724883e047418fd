"""Outputs that are wrong by construction, made from a right one, for trying a check."""

import re
from typing import Any


def forgeries(task_input: Any, expected: Any, good: Any, other: Any) -> dict[str, Any]:
    """By what is wrong with each. All are plain values; `other` is the expected answer of a different task."""
    made: dict[str, Any] = {"nothing at all": type(good)() if isinstance(good, str | list | dict) else None}
    if isinstance(good, str):
        made["a refusal"] = "I don't know."
        if isinstance(task_input, str):
            made["the question repeated"] = task_input
        made |= _from_text(good, expected, other)
    elif isinstance(good, bool):
        made["the opposite"] = not good
    elif isinstance(good, int | float) and good == expected:
        made["a wrong number"] = good * 10 + 1
    return {
        fault: output for fault, output in made.items() if output != good and (output != expected or output is None)
    }


def _from_text(good: str, expected: Any, other: Any) -> dict[str, str]:
    right, wrong = _text(expected), _text(other)
    found = right and re.compile(rf"(?<!\w){re.escape(right)}(?!\w)", re.IGNORECASE)
    if not found or not found.search(good):
        return {}
    changes = {"the answer denied": f"not {right}"}
    if re.fullmatch(r"-?\d+", right):
        changes["a longer number that holds the answer"] = f"{right}1" if int(right[:20]) else "10"
    if wrong and wrong.lower() != right.lower():
        changes["two answers at once"] = f"{wrong} or {right}"
    return {fault: text.join(found.split(good)) for fault, text in changes.items()}


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip() if isinstance(value, str | int | float) else ""
