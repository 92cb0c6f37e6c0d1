"""Writes and reads microgpt_cuda's model file, which docs/microgpt.md specifies."""

import json
import struct
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import output_file

FORMAT_VERSION = "1"

Tensors = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Config:
    """The file's `config` entry."""

    layers: int
    width: int
    heads: int
    mlp_width: int
    context: int
    vocabulary: int
    start_token: int
    end_token: int
    activation: str = "relu"
    embedding_norm: bool = True
    tied_head: bool = False
    norm_epsilon: float = 1e-5

    def tensor_shapes(self) -> dict[str, tuple[int, int]]:
        """The name and [out, in] shape of every tensor that such a model has."""
        shapes = {"wte": (self.vocabulary, self.width), "wpe": (self.context, self.width)}
        for layer in range(self.layers):
            for name in ("wq", "wk", "wv", "wo"):
                shapes[f"layer{layer}.attn_{name}"] = (self.width, self.width)
            shapes[f"layer{layer}.mlp_fc1"] = (self.mlp_width, self.width)
            shapes[f"layer{layer}.mlp_fc2"] = (self.width, self.mlp_width)
        if not self.tied_head:
            shapes["lm_head"] = (self.vocabulary, self.width)
        return shapes


def save(path: Path, config: Config, tokens: list[str], tensors: Tensors) -> None:
    """Writes a model. `tokens` holds each id's text, empty for a special token."""
    header: dict[str, object] = {
        "__metadata__": {
            "microgpt_cuda": FORMAT_VERSION,
            "config": json.dumps(asdict(config)),
            "tokens": json.dumps(tokens),
        }
    }
    data = bytearray()
    for name, tensor in tensors.items():
        begin = len(data)
        data += tensor.astype("<f4").tobytes()
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [begin, len(data)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    output_file.write(path, struct.pack("<Q", len(text)) + text + data)


def load(path: Path) -> tuple[Config, list[str], Tensors]:
    """Reads back what `save` wrote."""
    content = path.read_bytes()
    (length,) = struct.unpack_from("<Q", content)
    header, data = json.loads(content[8 : 8 + length]), content[8 + length :]
    metadata = header.pop("__metadata__")
    tensors = {
        name: np.frombuffer(data[slice(*entry["data_offsets"])], "<f4").reshape(entry["shape"])
        for name, entry in header.items()
    }
    return Config(**json.loads(metadata["config"])), json.loads(metadata["tokens"]), tensors
