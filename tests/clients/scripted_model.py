"""A tiny Llama whose next token depends on its last alone, so a prompt's last word is a script's cue.

Its layers add nothing. Each cue and each piece of a script is one token. After any other it says "z".
"""

import json
import struct

import numpy as np

END = "<|end|>"
WIDTH = 64

SCRIPTS = {
    "@think": ["<thi", "nk>\n", "Hm, a < b.", "\n</", "think>\n\n", "Yes.", END],
    "@call": [
        "Let me see.\n",
        "<tool_call>",
        '\n{"name": "weather", "argu',
        'ments": {"city": "Zürich </tool_call>"}}\n',
        "</tool_call>\n<tool_",
        'call>\n{"name": "time", "arguments": {}}\n</tool',
        "_call>",
        END,
    ],
    "@broken": ['<tool_call>{"name": ', "oops} </tool_call>", END],
    "@emoji": ["\U0001f600".encode()[:2], "\U0001f600".encode()[2:], "!!!", END],
}

TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}"
    'Call one as <tool_call>{"name": ..., "arguments": ...}</tool_call>.{% endif %}'
    "{{ greeting }}{% for message in messages %}{{ message.role }}: "
    "{% for call in message.tool_calls %}{{ call.function.arguments.city }}{% endfor %}{{ message.content }}"
    "{% if message.role == 'assistant' %}" + END + "{% endif %}{% endfor %}"
)


def as_byte_level(data):
    """How GPT-2's kind of vocabulary spells bytes."""
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in plain]
    return "".join(chr(byte if byte in plain else 256 + others.index(byte)) for byte in data)


def write_tokenizer(folder):
    """Returns the id of each byte, cue and piece."""
    pieces = [bytes([byte]) for byte in range(256)]
    pieces += [piece for script in SCRIPTS.values() for piece in script if piece != END]
    vocabulary = {as_byte_level(p if isinstance(p, bytes) else p.encode()): i for i, p in enumerate(pieces)}
    assert len(vocabulary) == len(pieces)
    ids = {piece: i for i, piece in enumerate([*pieces, END, *SCRIPTS])}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [{"id": ids[text], "content": text, "special": text == END} | flags for text in [END, *SCRIPTS]]
    stage = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    model = {"type": "BPE", "vocab": vocabulary, "merges": []}
    tokenizer = {"added_tokens": added, "pre_tokenizer": stage, "decoder": stage, "model": model}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return ids


def write_tensors(path, tensors):
    header, data = {}, b""
    for name, values in tensors.items():
        span = [len(data), len(data) + 4 * values.size]
        header[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": span}
        data += values.astype("<f4").tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write(folder):
    ids = write_tokenizer(folder)
    embedding, head = np.zeros((2, len(ids), WIDTH))
    embedding[:, 0] = 1
    head[ids[b"z"], 0] = 4
    links = [link for cue, script in SCRIPTS.items() for link in zip([cue, *script], script, strict=False)]
    for axis, (token, following) in enumerate(links, 1):
        embedding[ids[token]] = np.eye(WIDTH)[axis]
        head[ids[following], axis] = 4
    layer = [f"self_attn.{name}_proj" for name in "qkvo"] + [
        f"mlp.{name}_proj" for name in ["gate", "up", "down"]
    ]
    tensors = {f"model.layers.0.{name}.weight": np.zeros((WIDTH, WIDTH)) for name in layer}
    for name in ["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"]:
        tensors[f"model.{name}.weight"] = np.ones(WIDTH)
    write_tensors(
        folder / "model.safetensors",
        tensors | {"model.embed_tokens.weight": embedding, "lm_head.weight": head},
    )
    config = {
        "model_type": "llama",
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "vocab_size": len(ids),
        "max_position_embeddings": 100_000,
        "tie_word_embeddings": False,
        "bos_token_id": None,
        "eos_token_id": None,  # so that only the template tells the end
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder
