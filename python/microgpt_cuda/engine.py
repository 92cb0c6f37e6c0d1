"""A model, and the GPU or CPU that runs it."""

from __future__ import annotations

import functools
import json
import os
import time
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _core
from ._hub import locate
from ._prompts import Messages, Prompt, Text, are_messages, as_json, is_list_of_prompts, plain
from .chat import Chat
from .errors import ArgumentError
from .options import Options, checked
from .results import Choice, Sample, Score
from .session import Session
from .stream import Stream

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from typing_extensions import Unpack

TemplateArgs = Mapping[str, Any] | None


def why_no_gpu() -> str | None:
    """Why this package cannot use a GPU here, or None if it can."""
    return _core.why_no_gpu()


class Engine:
    """Any number of threads may call it at once, and their requests share its steps.

    A prompt is a str, a list of ids, or a list of messages such as {"role": "user", "content": "Hello"}.
    Messages go through the chat template, with `template_args` as further variables, such as `tools`.
    `Options` describes the other keywords. Calls release the GIL, and Ctrl-C interrupts them.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        dtype: Literal["f32", "f16", "bf16", "w8", "w4g32", "w4"] | None = None,
        driver: Literal["auto", "persistent", "graph", "naive", "cpu"] = "auto",
        kernel: Literal["auto", "warp", "folded", "thread", "block", "grid"] = "auto",
        device: int | None = None,
        threads: int | None = None,
        context: int | None = None,
        cache_tokens: int | None = None,
        lora: str | os.PathLike[str] | None = None,
        revision: str | None = None,
        chat_template: str | None = None,
    ) -> None:
        """Loads a model.

        Args:
            model: A Hugging Face folder, a GGUF file, a microGPT file, or a name on the hub, such as
                "owner/name" or "owner/name/file.gguf". None is the bundled model, which makes up names.
            dtype: The weights' type, in place of the file's own. w4g32, say, has 4 bits in groups of 32.
            driver: What runs it. "auto" takes the fastest that fits, and the CPU where there is no GPU.
            kernel: The persistent driver's kernel.
            device: Which GPU, counted from 0.
            threads: The CPU driver's, in place of one for each core.
            context: Use only this much of the model's context.
            cache_tokens: The most positions in the KV cache, in place of as many as memory holds.
            lora: A PEFT adapter to merge into the weights, as a folder or a name on the hub.
            revision: The branch, tag or commit of a model on the hub.
            chat_template: Another chat template than the model's, as Jinja source.
        """
        if driver == "auto" and not _core.has_cuda:
            warnings.warn(
                "microgpt_cuda was built without CUDA, and so runs on the CPU. For the GPU, install it again "
                'with nvcc 12.4 or later on the PATH. driver="cpu" leaves out this warning.',
                stacklevel=2,
            )
        path = None if model is None else locate(model, revision)
        settings = dict(
            dtype=dtype,
            driver=driver,
            kernel=kernel,
            device=device,
            threads=threads,
            context=context,
            cache_tokens=cache_tokens,
            lora=None if lora is None else locate(lora),
        )
        loader = ThreadPoolExecutor(1)  # a load cannot be interrupted, but the wait for one can
        loading = loader.submit(_core.Engine, path, settings)
        loader.shutdown(wait=False)
        self._engine = engine = loading.result()
        self._longest = min(engine.context, cache_tokens or engine.context)
        self._template_source = chat_template

        @functools.lru_cache(maxsize=4)  # reading one takes milliseconds
        def read_template(arguments: str, _minute: float) -> _core.Template:
            return _core.Template(engine, arguments, chat_template)

        self._read_template = read_template

    @property
    def info(self) -> str:
        """What ran the last call, such as "persistent driver, grid kernel, on NVIDIA H100"."""
        return self._engine.info

    @property
    def context(self) -> int:
        """The most tokens in a prompt and its reply together."""
        return self._engine.context

    @property
    def vocabulary(self) -> int:
        """How many ids the model has."""
        return self._engine.vocabulary

    @property
    def assumptions(self) -> list[str]:
        """What the model's files left unsaid, and the loader had to guess."""
        return self._engine.assumptions

    def generate(
        self,
        prompt: Prompt | Sequence[Prompt] = "",
        *,
        template_args: TemplateArgs = None,
        **options: Unpack[Options],
    ) -> list[Sample]:
        """Draws samples from one prompt, or one sample from each of a list of them."""
        return self._engine.generate(*self._request(prompt, template_args, options))

    def stream(
        self,
        prompt: Prompt | Sequence[Prompt] = "",
        *,
        template_args: TemplateArgs = None,
        **options: Unpack[Options],
    ) -> Stream:
        """The same, token by token, and one sample after another. It starts at once."""
        return Stream(self._engine.stream(*self._request(prompt, template_args, options)))

    def chat(
        self,
        messages: Messages = (),
        *,
        system: str | None = None,
        template_args: TemplateArgs = None,
        context: int | None = None,
        **options: Unpack[Options],
    ) -> Chat:
        """Opens a conversation that starts with `system` and `messages`, in up to `context` tokens."""
        checked(self._engine, options)
        chat = _core.Chat(
            self._engine,
            self._longest if context is None else context,
            json.dumps(template_args or {}),
            self._template_source,
        )
        opening = [] if system is None else [{"role": "system", "content": system}]
        chat.set_messages(as_json(messages, opening))
        return Chat(self._engine, chat, options)

    def session(self, context: int | None = None) -> Session:
        """Opens an empty sequence with room for `context` tokens, or else for as many as fit."""
        return Session(
            self._engine, _core.Session(self._engine, self._longest if context is None else context)
        )

    def choose(
        self, prompt: Prompt, labels: Sequence[str], *, template_args: TemplateArgs = None
    ) -> list[Choice]:
        """How likely each whole label is to follow the prompt, in the order given."""
        texts = list(labels)
        if isinstance(labels, str) or not all(isinstance(text, str) for text in texts):
            raise TypeError("labels must be a list of str")
        return self._engine.choose(self._text(prompt, template_args), texts)

    @overload
    def score(self, texts: str | list[int]) -> Score: ...
    @overload
    def score(self, texts: list[str] | list[list[int]] | tuple[Text, ...]) -> list[Score]: ...
    def score(self, texts: Text | Sequence[Text]) -> Score | list[Score]:
        """How likely a text is, or each of a list of them. Its first token is only fed."""
        if is_list_of_prompts(texts):
            return self._engine.score([plain(text) for text in texts], True)
        return self._engine.score([plain(texts)], False)[0]

    def logits(self, prompt: Prompt, *, template_args: TemplateArgs = None) -> NDArray[np.float32]:
        """The logits after each of the prompt's tokens, as [tokens, vocabulary]."""
        return self._engine.logits(self._text(prompt, template_args))

    def tokenize(self, prompt: Prompt, *, template_args: TemplateArgs = None) -> list[int]:
        """The ids that a prompt is fed as."""
        return self._engine.tokenize(self._text(prompt, template_args))

    def decode(self, ids: Sequence[int]) -> str:
        """The text of some ids. Special tokens have none."""
        return self._engine.decode(ids)

    def _template(self, arguments: TemplateArgs) -> _core.Template:
        return self._read_template(json.dumps(arguments or {}), time.time() // 60)  # it may show the date

    def _text(self, prompt: object, arguments: TemplateArgs) -> str | list[int]:
        if are_messages(prompt):
            return self._template(arguments).ids(as_json(prompt))
        if arguments:
            raise ArgumentError("template_args go with messages, and this prompt is plain")
        return plain(prompt)

    def _request(
        self, prompt: object, arguments: TemplateArgs, options: Options
    ) -> tuple[list[str | list[int]], bool, _core.Options]:
        prompts: Sequence[object] = prompt if is_list_of_prompts(prompt) else [prompt]
        one_each = prompts is prompt
        if one_each and options.get("samples") not in (None, 1):
            raise ArgumentError(
                "a list of prompts gets one sample each; leave out samples, or repeat the prompts"
            )
        given = checked(self._engine, options)
        if any(map(are_messages, prompts)):
            if not all(map(are_messages, prompts)):
                raise ArgumentError("the list has both messages and plain prompts; give them in two calls")
            given = self._template(arguments).for_answer(given)
        return [self._text(each, arguments) for each in prompts], one_each, given
