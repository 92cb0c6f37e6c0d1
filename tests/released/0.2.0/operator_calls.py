"""Calls of 0.2.0's operators from Python. They need a GPU to run, so this only binds their arguments."""

import inspect

import numpy as np

from microgpt_cuda import ops

# Each function's arguments by position, and then those by keyword alone.
CALLS = {
    "residual_norm": ("out x residual", "new_residual gain bias kind epsilon stream backend"),
    "linear": ("out x weights bias", "layout workspace stream backend"),
    "linear_w4": ("out x codes groups bias", "group_size workspace stream backend"),
    "rope_append": (
        "out queries keys values cache positions frequencies",
        "sequences pairing amplitude query_gain key_gain epsilon stream backend",
    ),
    "attention": (
        "out queries cache positions",
        "sequences scale context window run_starts longest_run workspace stream",
    ),
    "softmax_top_k": ("ids probabilities logits", "workspace stream"),
    "sample": ("tokens logits draws", "temperature top_k top_p min_p seed workspace stream"),
    "PagedCache": ("keys values table layout", ""),
}

for name, (ordered, keywords) in CALLS.items():
    signature = inspect.signature(getattr(ops, name))
    bound = signature.bind(*ordered.split(), **{word: word for word in keywords.split()})
    assert all(key == value for key, value in bound.arguments.items()), name
    defaults = {key: signature.parameters[key].default for key in bound.arguments}
    print(name, {key: value for key, value in defaults.items() if value is not inspect.Parameter.empty})

# Each row holds the 16 levels of its one group, so the codes are exact.
codes, groups = ops.pack_int4(np.tile(np.arange(16) / 4, (16, 4)), group_size=64)
print(
    codes.size, f"{codes.view(np.uint32).flat[0]:08x}", groups.size, f"{groups.view(np.uint32).flat[0]:08x}"
)
