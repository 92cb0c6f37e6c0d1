"""What an engine returns. Log-probabilities are natural, and the model's own, before any option."""

from dataclasses import dataclass
from typing import Literal


@dataclass(slots=True)
class Logprob:
    """A token's id and its log-probability."""

    token: int
    logprob: float


@dataclass(slots=True)
class TokenLogprobs:
    """The token at one place of a text, and the most likely tokens for that place."""

    token: int
    logprob: float
    top: list[Logprob]


@dataclass(slots=True)
class Token:
    """One token of a stream."""

    text: str
    """The new text that is now final, in whole characters. A sample's pieces add up to its reply."""
    id: int
    sample: int
    """The number of its sample."""
    last: bool
    """Whether it ends its sample."""
    logprobs: TokenLogprobs | None


@dataclass(slots=True)
class Sample:
    """One generated text."""

    reply: str
    """The new text, without any stop string."""
    text: str
    """The prompt and the reply. For an answer to messages, it is the reply alone."""
    tokens: list[int]
    """The new ids, without the end token."""
    finish: Literal["end", "stop", "length", "context", "cancelled"]
    """Why it stopped. Under a schema, a regex or a grammar, only "end" means that it is whole."""
    number: int
    logprobs: list[TokenLogprobs]
    """For each of `tokens`, if the options ask."""
    prompt_logprobs: list[TokenLogprobs]
    """For each of the prompt's tokens but the first, if the options ask."""
    reused: int
    """How many of the prompt's tokens were in the KV cache already."""
    healed: int
    """How many of the prompt's last tokens were drawn again."""
    guessed: int
    """How many tokens came from drafts, and took no step of their own."""


@dataclass(slots=True)
class Score:
    """How likely the model finds a text."""

    log_probability: float
    tokens: int
    """How many were predicted, which is all but the first."""


@dataclass(slots=True)
class Choice:
    """How likely a label is to follow a prompt."""

    text: str
    probability: float
    """As a share of all the labels'."""
    log_probability: float
