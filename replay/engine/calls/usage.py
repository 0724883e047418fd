"""The model and tokens of a step: reported by the program, or read from a provider's response."""

from typing import Any

_SPELLINGS = [
    ("usage", "input_tokens", "output_tokens"),
    ("usage", "prompt_tokens", "completion_tokens"),
    ("usage_metadata", "input_tokens", "output_tokens"),
    ("usage_metadata", "prompt_token_count", "candidates_token_count"),
]


class Usage:
    __slots__ = ("captured", "input_tokens", "model", "output_tokens")

    def __init__(self) -> None:
        self.model: str | None = None
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self.captured: list[tuple[int | None, int | None, str | None]] = []
        """The tokens and model of each request seen inside the step. What the program reports goes before them."""

    def add(self, input_tokens: int, output_tokens: int, model: str | None) -> None:
        self.input_tokens = (self.input_tokens or 0) + int(input_tokens or 0)
        self.output_tokens = (self.output_tokens or 0) + int(output_tokens or 0)
        self.model = model or self.model

    def infer(self, responses: list[Any], arguments: dict[str, Any]) -> None:
        """Fill in what was not reported. Of a stream's chunks, the last that has usage counts."""
        named = [arguments.get("model")]
        if self.captured:
            named.insert(0, self.captured[-1][2])
            if self.input_tokens is None and all(sent is not None for sent, _, _ in self.captured):
                for input_tokens, output_tokens, _ in self.captured:
                    self.add(input_tokens or 0, output_tokens or 0, None)
        for response in reversed(responses):
            if isinstance(response, str):
                continue
            named.append(_field(response, "model"))
            for holder, sent, received in _SPELLINGS if self.input_tokens is None else ():
                counts = _field(response, holder)
                if type(count := _field(counts, sent)) is int:
                    written = _field(counts, received)
                    self.add(count, written if type(written) is int else 0, None)
                    break
        for name in named:
            if not self.model and isinstance(name, str):
                self.model = name


def _field(holder: Any, name: str) -> Any:
    try:
        return holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)
    except Exception:
        return None
