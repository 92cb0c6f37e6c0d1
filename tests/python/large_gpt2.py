"""A model that is large or slow, and takes no room on a disk."""

import json
import math

from programs import ROOT


def write_large_gpt2(folder, vocabulary, context):
    """The tiny GPT-2 with these sizes, no end token and weights of zero. Returns the weights' bytes."""
    source = ROOT / "tests/fixtures/folders/gpt2"
    sizes = {"vocab_size": vocabulary, "n_positions": context, "eos_token_id": None}
    (folder / "config.json").write_text(json.dumps(json.loads((source / "config.json").read_text()) | sizes))
    (folder / "tokenizer.json").write_bytes((source / "tokenizer.json").read_bytes())
    with (source / "model.safetensors").open("rb") as file:
        tensors = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    del tensors["__metadata__"]
    tensors["transformer.wte.weight"]["shape"][0] = vocabulary
    tensors["transformer.wpe.weight"]["shape"][0] = context
    size = 0
    for tensor in tensors.values():
        tensor["data_offsets"] = [size, size := size + 4 * math.prod(tensor["shape"])]
    header = json.dumps(tensors).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + size)
    return size
