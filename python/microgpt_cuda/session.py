"""One sequence that goes on from call to call."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _core
from ._prompts import Text, plain
from .errors import ArgumentError
from .options import Options, checked
from .results import Sample
from .stream import Stream

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from typing_extensions import Unpack


class Session:
    """A list of tokens whose KV cache is kept. `Engine.session` makes one. It takes one call at a time."""

    def __init__(self, engine: _core.Engine, session: _core.Session) -> None:
        self._engine = engine
        self._session = session

    @property
    def tokens(self) -> list[int]:
        """All that were fed or drawn."""
        return self._session.tokens

    @property
    def room(self) -> int:
        """How many more tokens fit."""
        return self._session.room

    def feed(self, text: Text) -> None:
        """Appends text or ids. Only text that comes first gets the model's special tokens."""
        self._session.feed(plain(text))

    def assign(self, text: Text) -> int:
        """Replaces all its tokens, as an editor does at each keystroke. Returns how many stayed."""
        return self._session.assign(plain(text))

    def rewind(self, kept: int) -> None:
        """Forgets all but the first `kept` tokens."""
        if kept < 0:
            raise ArgumentError(f"cannot rewind to {kept} tokens; give how many to keep")
        self._session.rewind(kept)

    def fork(self) -> Session:
        """Another session with the same tokens. The two share the KV cache of what they have in common."""
        return Session(self._engine, self._session.fork())

    def logits(self) -> NDArray[np.float32]:
        """The logits after the last token."""
        return self._session.logits()

    def generate(self, **options: Unpack[Options]) -> Sample:
        """Draws one sample, and appends all that was drawn, an end token or a stop string too."""
        return self._session.generate(checked(self._engine, options, samples=1))

    def stream(self, **options: Unpack[Options]) -> Stream:
        """The same, token by token. Closing it early keeps all that was drawn, read or not."""
        return Stream(self._session.stream(checked(self._engine, options, samples=1)))
