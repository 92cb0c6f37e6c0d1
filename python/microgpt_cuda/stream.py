"""Tokens as they are drawn."""

import select
import weakref
from collections import deque

from . import _core
from .results import Sample, Token


class Stream:
    """The tokens of a call that is under way, for `for` or `async for`. One thread or task reads it.

    The engine draws on whether or not it is read. Closing it or dropping it cancels the rest, and so does
    an exception, such as KeyboardInterrupt, that comes while it waits.
    """

    def __init__(self, relay: _core.Relay) -> None:
        self._relay = relay
        self._ready: deque[Token] = deque()
        self._has_ended = False
        weakref.finalize(self, relay.close)  # also at exit, before CUDA shuts down

    @property
    def samples(self) -> list[Sample]:
        """The samples, once the stream has ended or is closed."""
        return self._relay.samples()

    def close(self) -> None:
        """Cancels what is left. It waits for the step that is under way."""
        self._relay.close()
        self._has_ended = True
        self._ready.clear()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Token:
        try:
            while self._must_wait():
                news = select.poll()
                news.register(self._relay, select.POLLIN)
                news.poll()
        except BaseException:
            self.close()
            raise
        if not self._ready:
            raise StopIteration
        return self._ready.popleft()

    def __aiter__(self) -> "Stream":
        return self

    async def __anext__(self) -> Token:
        import asyncio  # its callers have it already, and others need not wait for it

        try:
            if not self._must_wait():
                await asyncio.sleep(0)  # other tasks get their turn, however far ahead the engine is
            while self._must_wait():
                loop, news = asyncio.get_running_loop(), asyncio.Event()
                loop.add_reader(self._relay.fileno(), news.set)
                try:
                    await news.wait()
                finally:
                    loop.remove_reader(self._relay.fileno())
        except BaseException:
            self.close()
            raise
        if not self._ready:
            raise StopAsyncIteration
        return self._ready.popleft()

    def _must_wait(self) -> bool:
        if not self._ready and not self._has_ended:
            tokens = self._relay.take()
            self._has_ended = tokens is None
            self._ready.extend(tokens or ())
        return not self._ready and not self._has_ended
