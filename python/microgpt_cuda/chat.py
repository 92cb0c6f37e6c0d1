"""A conversation with a model that was tuned for chat."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from . import _core
from ._prompts import Messages, as_json
from .options import Options, checked
from .results import Sample
from .stream import Stream

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Chat:
    """The messages so far, and their KV cache. `Engine.chat` makes one. It takes one call at a time.

    When the context is full, the oldest turns are dropped, but never the system prompt.
    """

    def __init__(self, engine: _core.Engine, chat: _core.Chat, options: Options) -> None:
        self._engine = engine
        self._chat = chat
        self.options = options
        """Those of every answer, unless its call gives others."""

    @property
    def messages(self) -> list[dict[str, Any]]:
        """A copy of those that the next answer starts from. Assign to this to change them."""
        messages = []
        for role, content, fields in self._chat.messages():
            message = {"role": role, "content": ""} | json.loads(fields or "{}")
            messages.append(message | {"content": content} if content else message)
        return messages

    @messages.setter
    def messages(self, messages: Messages) -> None:
        self._chat.set_messages(as_json(messages))

    @property
    def forgotten(self) -> int:
        """How many messages have been dropped to make room."""
        return self._chat.forgotten

    def say(self, added: str | Messages = (), **options: Unpack[Options]) -> Sample:
        """Adds a user's text or any messages, and then the answer. If this raises, nothing is added."""
        return self._chat.answer(*self._turn(added, options))

    def stream(self, added: str | Messages = (), **options: Unpack[Options]) -> Stream:
        """The same, token by token. Closing it early keeps the answer as far as it was drawn."""
        return Stream(self._chat.stream(*self._turn(added, options)))

    def _turn(self, added: str | Messages, options: Options) -> tuple[str, _core.Options]:
        messages = [{"role": "user", "content": added}] if isinstance(added, str) else added
        given = checked(self._engine, self.options | options, samples=1, max_tokens=self._engine.context)
        return as_json(messages), given
