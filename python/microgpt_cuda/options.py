"""The keyword options of a call that draws tokens."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypedDict

from . import _core


class HasSchema(Protocol):
    """A pydantic model's class."""

    def model_json_schema(self) -> dict[str, Any]: ...


class Options(TypedDict, total=False):
    """As the `microgpt` command's. What is left out or None is the model's own choice, or else off."""

    samples: int | None
    """How many to draw from one prompt."""
    first_sample: int | None
    """The first one's number. A sample's text depends on its number and the seed."""
    max_tokens: int | None
    """The most new tokens. A Hugging Face model's default is 128, and in a chat the context."""
    temperature: float | None
    """0 is greedy."""
    top_k: int | None
    top_p: float | None
    min_p: float | None
    seed: int | None
    """Random if left out."""
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | None
    """Added to the logits of these ids. Minus infinity bans one."""
    stop: str | Sequence[str] | None
    """A sample ends before the first of these."""
    json_schema: Mapping[str, Any] | HasSchema | str | None
    """The reply is JSON of this schema, or of this pydantic model."""
    regex: str | None
    """The reply matches this, as a whole."""
    grammar: str | None
    """The reply follows this GBNF grammar."""
    logprobs: int | None
    """Report each new token's log-probability, and those of this many of the most likely."""
    prompt_logprobs: bool | None
    heal: bool | None
    """Draw the prompt's last token again, as it may stop inside a word."""
    draft: int | None
    """The most guessed tokens in a step. 0 is off, and the text is the same."""
    streams: int | None
    """The most samples in flight at once."""
    reuse_prefix: bool | None
    """Take the KV cache of the prompt's start from earlier calls that set this too."""


def checked(engine: _core.Engine, options: Mapping[str, Any], **defaults: int) -> _core.Options:
    given: dict[str, Any] = defaults | {name: value for name, value in options.items() if value is not None}
    if isinstance(given.get("stop"), str):
        given["stop"] = [given["stop"]]
    schema: Any = given.get("json_schema")
    if hasattr(schema, "model_json_schema"):
        schema = schema.model_json_schema()
    if isinstance(schema, Mapping):
        given["json_schema"] = json.dumps(dict(schema), ensure_ascii=False)
    return engine.options(given)
