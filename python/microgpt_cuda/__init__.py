"""Small language models at the lowest latency that a GPU can give.

>>> engine = microgpt_cuda.Engine("HuggingFaceTB/SmolLM2-135M-Instruct")
>>> engine.generate([{"role": "user", "content": "Hello!"}])[0].reply
"""

from . import _core, ops
from .chat import Chat
from .engine import Engine, why_no_gpu
from .errors import ArgumentError, DeviceError, Error, ModelError, NumericError, QueueFull, UnsupportedError
from .options import Options
from .results import Choice, Logprob, Sample, Score, Token, TokenLogprobs
from .session import Session
from .stream import Stream

__version__ = _core.version

__all__ = [
    "ArgumentError",
    "Chat",
    "Choice",
    "DeviceError",
    "Engine",
    "Error",
    "Logprob",
    "ModelError",
    "NumericError",
    "Options",
    "QueueFull",
    "Sample",
    "Score",
    "Session",
    "Stream",
    "Token",
    "TokenLogprobs",
    "UnsupportedError",
    "ops",
    "why_no_gpu",
]
