"""The forms that a prompt may take."""

import json
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeGuard

from .errors import ArgumentError

Text = str | Sequence[int]
"""Text, which gets the special tokens that its model expects, or ids, which are fed as given."""
Messages = Sequence[Mapping[str, Any]]
"""Each has a "role" and a "content". They go through the model's chat template."""
Prompt = Text | Messages


def are_messages(prompt: object) -> TypeGuard[Messages]:
    return isinstance(prompt, Sequence) and len(prompt) > 0 and isinstance(prompt[0], Mapping)


def is_list_of_prompts(prompts: object) -> TypeGuard[Sequence[Prompt]]:
    if isinstance(prompts, str | bytes) or not isinstance(prompts, Sequence):
        return False
    return len(prompts) == 0 or (hasattr(prompts[0], "__len__") and not are_messages(prompts))


def plain(text: Any) -> str | list[int]:
    """Ids may come in anything that yields integers, such as an array."""
    if isinstance(text, str):
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ArgumentError(
                f"the text has half a character, a lone surrogate, at index {error.start}"
            ) from None
        return text
    if isinstance(text, bytes | Mapping) or not isinstance(text, Iterable):
        raise TypeError(
            f"a prompt must be a str, a list of ids or a list of messages, not {type(text).__name__}"
        )
    ids = [operator.index(each) for each in text]
    if not all(0 <= each < 2**31 for each in ids):
        raise ArgumentError(f"the prompt holds ids from {min(ids)} to {max(ids)}, which no model has")
    return ids


def as_json(messages: Messages, opening: Messages = ()) -> str:
    if isinstance(messages, str | Mapping):
        raise TypeError('messages must be a list, such as [{"role": "user", "content": "Hello"}]')
    return json.dumps([*opening, *messages])
