"""What the operators refuse before they need a GPU."""

import numpy as np
import pytest

from microgpt_cuda import ArgumentError, _core, ops


class Claimed:
    """Host memory that claims to be on a GPU. No call that is refused reads it."""

    def __init__(self, array, device=0):
        self.array, self.device = array, device

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, stream):
        return self.array.__dlpack__()


def tensor(*shape, dtype=np.float16):
    return Claimed(np.zeros(shape, dtype))


def linear(**changed):
    ops.linear(**{"out": tensor(2, 4), "x": tensor(2, 8), "weights": tensor(4, 8)} | changed)


def attention(**changed):
    cache = ops.PagedCache(tensor(3, 16, 2, 8), tensor(3, 16, 2, 8), tensor(1, 3, dtype=np.int32))
    given = {
        "out": tensor(5, 4, 8),
        "queries": tensor(5, 4, 8),
        "cache": cache,
        "positions": tensor(5, dtype=np.int32),
    }
    ops.attention(**given | changed)


@pytest.mark.skipif(not _core.has_cuda, reason="the package was built without CUDA")
@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: linear(x=np.zeros((2, 8))), ArgumentError, "linear: x is not on a CUDA GPU"),
        (lambda: linear(x=Claimed(np.zeros((2, 8)), 1)), ArgumentError, "one GPU"),
        (lambda: linear(x=[[1.0]]), TypeError, "x is a list"),
        (lambda: linear(x=None), ArgumentError, "x is None"),
        (lambda: linear(stream="mine"), TypeError, "stream is 'mine'"),
        (lambda: linear(layout="NK"), ArgumentError, "layout is 'NK'"),
        (
            lambda: linear(x=tensor(2, 8, dtype=np.float64)),
            ArgumentError,
            "x is float64, but must be float32",
        ),
        (
            lambda: linear(weights=tensor(4, 8, dtype=np.float32)),
            ArgumentError,
            "weights is float32, but must be float16",
        ),
        (lambda: linear(x=tensor(1, 2, 8)), ArgumentError, r"x has shape \[1, 2, 8\], but must be \[M, K\]"),
        (
            lambda: linear(weights=Claimed(np.zeros((8, 4), np.float16).T)),
            ArgumentError,
            r"weights has strides \[1, 4\]",
        ),
        (lambda: linear(x=Claimed(np.zeros((2, 8), np.float16)[::-1])), ArgumentError, "x has strides"),
        (lambda: linear(bias=Claimed(np.zeros(8, np.float16)[::2])), ArgumentError, "bias has strides"),
        (lambda: linear(bias=tensor(3)), ArgumentError, "bias has 3 elements, but must have 4"),
        (
            lambda: attention(positions=tensor(5, dtype=np.int64)),
            ArgumentError,
            "positions is int64, but must be int32",
        ),
        (lambda: attention(positions=tensor(4, dtype=np.int32)), ArgumentError, "positions has 4 elements"),
        (lambda: attention(queries=tensor(5, 2, 16)), ArgumentError, "queries has heads of 16"),
        (
            lambda: ops.linear_w4(tensor(1, 16), tensor(1, 64), *[tensor(9, dtype=np.int32)] * 2),
            ArgumentError,
            "codes has 9",
        ),
        (lambda: ops.residual_norm(tensor(2, 8), tensor(3, 8)), ArgumentError, "x has shape"),
        (
            lambda: ops.sample(tensor(2, dtype=np.int32), tensor(2, 9), tensor(1, 2, dtype=np.int64)),
            ArgumentError,
            "draws",
        ),
    ],
)
def test_a_wrong_device_type_shape_or_stride_is_named(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_pack_int4_follows_the_documented_format():
    weights = np.zeros((16, 64))
    weights[3, 41] = 7.5
    codes, groups = ops.pack_int4(weights, 64)
    word = 4 * (4 * (3 // 2) + 41 % 32 // 8) + 2 * (41 // 32) + 3 % 2
    assert (np.flatnonzero(codes).tolist(), codes[word]) == ([word], 15 << 16)
    assert groups.view(np.float32)[3] == 0.5
    with pytest.raises(ArgumentError, match="not finite"):
        ops.pack_int4([[np.nan]])
