"""The model and tokens of a step: reported by the program, or read from a provider's response."""

from typing import Any

from replay_store.records import Spend

_SPELLINGS = [
    (("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"), ("output_tokens",)),
    (("prompt_tokens",), ("completion_tokens",)),
    (("promptTokenCount", "toolUsePromptTokenCount"), ("candidatesTokenCount", "thoughtsTokenCount")),
    (("prompt_token_count", "tool_use_prompt_token_count"), ("candidates_token_count", "thoughts_token_count")),
    (("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"), ("outputTokens",)),
    (("prompt_eval_count",), ("eval_count",)),
]
"""The counts that add up to the input, the first of which is always given, and those that add up to the output."""


def tokens_in(usage: Any) -> tuple[int | None, int | None]:
    """All the input, cached or not, and all the output, with its reasoning, however a provider counts them."""
    for inputs, outputs in _SPELLINGS:
        if type(_field(usage, inputs[0])) is int:
            sent, received = _sum(usage, inputs), _sum(usage, outputs)
            received = max(received, _sum(usage, ("total_tokens",)) - sent)  # xAI has its reasoning only in the total.
            iterations = _field(usage, "iterations")
            for each in iterations if isinstance(iterations, list) else ():
                if _field(each, "type") == "compaction":  # Anthropic bills these, and leaves them out of the rest.
                    sent, received = sent + _sum(each, inputs), received + _sum(each, outputs)
            return sent, received
    return None, None


class Usage:
    __slots__ = ("_added", "captured", "input_tokens", "model", "output_tokens")

    def __init__(self) -> None:
        self.model: str | None = None
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self.captured: list[tuple[int | None, int | None, str | None]] = []
        """The tokens and model of each request seen inside the step. What the program reports goes before them."""
        self._added: list[tuple[int, int, str | None]] = []

    def add(self, input_tokens: int, output_tokens: int, model: str | None) -> None:
        sent, received = int(input_tokens or 0), int(output_tokens or 0)
        self.input_tokens = (self.input_tokens or 0) + sent
        self.output_tokens = (self.output_tokens or 0) + received
        self.model = model or self.model
        self._added.append((sent, received, model))

    @property
    def by_model(self) -> tuple[Spend, ...]:
        """Nothing, unless the tokens are those of several models."""
        if not self._added:
            return ()
        totals: dict[str | None, tuple[int, int]] = {}
        for sent, received, model in self._added:
            if sent or received:
                before = totals.get(model or self.model, (0, 0))
                totals[model or self.model] = before[0] + sent, before[1] + received
        return () if totals.keys() <= {self.model} else tuple(Spend(name, *each) for name, each in totals.items())

    def infer(self, responses: list[Any], arguments: dict[str, Any]) -> None:
        """Fill in what was not reported. Of a stream's chunks, the last that has usage counts."""
        named = [arguments.get("model")]
        if self.captured:
            named.insert(0, self.captured[-1][2])
            if self.input_tokens is None and all(sent is not None for sent, _, _ in self.captured):
                reported = self.model
                for input_tokens, output_tokens, model in self.captured:
                    self.add(input_tokens or 0, output_tokens or 0, reported or model)
        for response in reversed(responses):
            if isinstance(response, str):
                continue
            named.append(_field(response, "model"))
            for usage in (*(_field(response, name) for name in ("usage", "usage_metadata", "usageMetadata")), response):
                sent, received = tokens_in(usage) if self.input_tokens is None else (None, None)
                if sent is not None:
                    self.add(sent, received or 0, None)
        for name in named:
            if not self.model and isinstance(name, str):
                self.model = name


def _sum(holder: Any, names: tuple[str, ...]) -> int:
    return sum(count for name in names if type(count := _field(holder, name)) is int)


def _field(holder: Any, name: str) -> Any:
    try:
        return holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)
    except Exception:
        return None
