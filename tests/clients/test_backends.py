"""The four operators in CUDA C++, Triton and CuTe DSL, on the same inputs and against float64.

On a GPU each runs directly and then as a graph. Without one, Triton's interpreter runs its kernels, but not
in bfloat16, and CuTe's are only compiled.
"""

import contextlib
import importlib
import os

import pytest
import torch

from microgpt_cuda import ArgumentError, backends, ops
from operands import DEVICE, TYPES, check, ints, normal, poisoned

if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"
    # The interpreter calls this, and Debian 12's PyTorch lacks it.
    if not hasattr(torch.Tensor, "untyped_storage"):
        torch.Tensor.untyped_storage = lambda tensor: tensor.storage().untyped()

F32, F16, BF16 = TYPES


def compile_only(kernel, tensors, settings, grid, threads):
    from microgpt_cuda.backends.cute import launch

    launch.build(
        launch.variant_of(kernel, tensors, settings, threads, 90), launch.arguments_of(tensors, grid, 0)
    )
    pytest.skip("it compiled, and there is no GPU to run it")


@pytest.fixture(params=["cuda", "triton", "cute"])
def backend(request, monkeypatch):
    torch.manual_seed(0)
    name, dtype = request.param, request.node.callspec.params.get("dtype")
    if DEVICE == "cuda":
        return name
    if name == "cuda" or (name == "triton" and dtype == BF16):
        pytest.skip("there is no GPU")
    monkeypatch.setattr(backends, "on_stream", lambda *arguments: contextlib.nullcontext())
    if name == "cute":
        for operation in ("residual_norm", "linear", "linear_w4", "rope_append"):
            module = importlib.import_module(f"{backends.__name__}.cute.{operation}")
            monkeypatch.setattr(module, "launch", compile_only)
    return name


def call_and_replay(call, *written):
    """A graph's replay must change `written` as the call does, bit for bit."""
    before = [each.clone() for each in written]
    call()
    if DEVICE == "cpu":
        return
    after = [each.clone() for each in written]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    for each, start in zip(written, before, strict=True):
        each.copy_(start)
    graph.replay()
    torch.testing.assert_close(list(written), after, rtol=0, atol=0, equal_nan=True)


def framed(values, margin):
    """A copy with `margin` poisoned columns on either side, and the whole frame. An odd one misaligns it."""
    frame = poisoned(len(values), values.shape[1] + 2 * margin, dtype=values.dtype)
    return frame[:, margin : frame.shape[1] - margin].copy_(values), frame


def check_framed(found, frame, expected):
    check(found, expected)
    assert frame.isnan().sum() == frame.numel() - found.numel()


@pytest.mark.parametrize(
    ("dtype", "wide", "rows", "width", "margin", "kind"),
    [
        (F16, F16, 3, 4096, 8, "rms"),
        (BF16, F32, 70, 776, 0, "layer"),
        (F16, F32, 5, 101, 1, "layer"),
        (F16, F16, 1025, 64, 1, "rms"),
        (F32, F32, 1, 32768, 0, "rms"),
        (F32, None, 2, 1, 1, "rms"),
    ],
)
def test_residual_norm(backend, dtype, wide, rows, width, margin, kind):
    x = framed(normal(rows, width, dtype=dtype), margin)[0]
    out, frame = framed(poisoned(rows, width, dtype=dtype), margin)
    total, others, gain, bias = x.double(), {}, 1, 0
    if wide:
        residual, residual_frame = framed(normal(rows, width, dtype=wide) + 1, margin)
        gain, bias = normal(2, width, dtype=dtype)
        total = total + residual
        others = {
            "residual": residual,
            "new_residual": residual,
            "gain": torch.nn.Parameter(gain),
            "bias": bias,
        }
    call_and_replay(
        lambda: ops.residual_norm(out, x, **others, kind=kind, epsilon=0.1, backend=backend),
        out,
        others.get("residual", out),
    )
    if wide:
        check_framed(residual, residual_frame, total)
    total = total - total.mean(1, keepdim=True) * (kind == "layer")
    check_framed(out, frame, total / (total.square().mean(1, keepdim=True) + 0.1).sqrt() * gain + bias)


@pytest.mark.parametrize(
    ("dtype", "wide", "m", "n", "k", "margin", "layout"),
    [
        (F16, F16, 1, 50, 2312, 8, "nk"),
        (F16, F16, 1, 9, 768, 1, "nk"),
        (F16, F16, 2, 51, 64, 0, "nk"),
        (F16, F32, 7, 33, 1099, 1, "nk"),
        (BF16, BF16, 16, 4112, 512, 0, "nk"),
        (F16, F16, 9, 72, 520, 8, "kn"),
        (BF16, F32, 1, 67, 3, 1, "kn"),
        (F32, F32, 1, 9, 1030, 1, "nk"),
        (F32, F32, 3, 10, 300, 0, "nk"),
        (F32, F32, 16, 64, 1024, 4, "nk"),
        (F32, F32, 3, 36, 200, 0, "kn"),
    ],
)
def test_linear(backend, dtype, wide, m, n, k, margin, layout):
    x, weights = framed(normal(m, k, dtype=dtype), margin)[0], normal(n, k, dtype=dtype)
    stored = framed(weights if layout == "nk" else weights.T, margin)[0]
    bias = 10 * normal(n, dtype=dtype) if m % 2 else None
    out, frame = framed(poisoned(m, n, dtype=wide), margin)
    call_and_replay(lambda: ops.linear(out, x, stored, bias, layout=layout, backend=backend), out)
    check_framed(out, frame, x.double() @ weights.double().T + (0 if bias is None else bias))


@pytest.mark.parametrize(
    ("dtype", "wide", "m", "n", "k", "group_size", "margin"),
    [
        (F16, F32, 1, 40, 2304, 128, 8),
        (F16, F16, 2, 4100, 192, 128, 0),
        (F16, F32, 12, 24, 320, 64, 1),
        (F16, F32, 9, 4113, 203, 64, 1),
        (BF16, F32, 16, 4128, 1088, 256, 0),
        (BF16, BF16, 3, 7, 66, 128, 1),
    ],
)
def test_linear_w4(backend, dtype, wide, m, n, k, group_size, margin):
    codes = torch.randint(16, (n, k))
    codes[:, ::group_size], codes[:, 1::group_size] = 0, 15  # so that the quantiser finds these very codes
    zeros, powers = torch.randint(16, (2, n, -(-k // group_size))).repeat_interleave(group_size, 2)[..., :k]
    weights = (codes - zeros) * 0.75 ** (powers % 4)
    packed = [ints(part) for part in ops.pack_int4(weights, group_size)]
    x, bias = framed(normal(m, k, dtype=dtype), margin)[0], 10 * normal(n, dtype=dtype)
    out, frame = framed(poisoned(m, n, dtype=wide), margin)
    call_and_replay(lambda: ops.linear_w4(out, x, *packed, bias, group_size=group_size, backend=backend), out)
    check_framed(out, frame, x.double() @ weights.to(DEVICE).double().T + bias)


def rotated(heads, positions, frequencies, pairing, gain):
    heads = heads.double().clone()
    if gain is not None:
        heads *= (heads.square().mean(-1, keepdim=True) + 0.1).rsqrt() * gain
    pairs = len(frequencies)
    sides = (
        [slice(0, pairs), slice(pairs, 2 * pairs)]
        if pairing == "half_split"
        else [slice(i, 2 * pairs, 2) for i in (0, 1)]
    )
    turns = 1.5 * torch.exp(1j * (positions[:, None, None] * frequencies).double())
    turned = torch.complex(*(heads[..., side] for side in sides)) * turns
    heads[..., sides[0]], heads[..., sides[1]] = turned.real, turned.imag
    return heads


@pytest.mark.parametrize(
    ("dtype", "query_heads", "heads", "size", "pairs", "pairing", "layout", "is_normed"),
    [
        (F16, 32, 8, 128, 64, "half_split", "nhd", False),
        (BF16, 9, 3, 64, 16, "interleaved", "hnd", True),
        (F16, 4, 1, 256, 128, "half_split", "hnd", True),
        (F32, 1, 10, 23, 5, "interleaved", "nhd", False),
        (F32, 2, 2, 24, 6, "half_split", "nhd", True),
        (F16, 2, 1, 8, 0, "half_split", "hnd", False),
    ],
)
def test_rope_append(backend, dtype, query_heads, heads, size, pairs, pairing, layout, is_normed):
    # Sequence, position and page. The last five have none, and so leave the cache alone.
    tokens = [
        (0, 0, 3),
        (0, 4, 3),
        (1, 7, 0),
        (1, 4999, 2),
        (0, -1, None),
        (0, 5, None),
        (1, 10, None),
        (1, 5000, None),
        (2, 0, None),
    ]
    table = ints([[-1] * 1000] * 2)
    table[0, 0], table[1, 1], table[1, 2], table[1, 999] = 3, 0, 4, 2
    sequences, positions = (ints([token[i] for token in tokens]) for i in (0, 1))
    queries, keys, values = normal(len(tokens), query_heads + 2 * heads, size, dtype=dtype).split(
        [query_heads, heads, heads], 1
    )
    pages = poisoned(4, 2, *((5, heads) if layout == "nhd" else (heads, 5)), size, dtype=dtype)
    cache = ops.PagedCache(pages[:, 0], pages[:, 1], table, layout)
    frequencies = 0.9 ** torch.arange(pairs, device=DEVICE).float()
    query_gain, key_gain = normal(2, size, dtype=dtype) if is_normed else (None, None)
    expected_queries = rotated(queries, positions, frequencies, pairing, query_gain)
    expected_keys = rotated(keys, positions, frequencies, pairing, key_gain)

    options = dict(
        pairing=pairing,
        amplitude=1.5,
        query_gain=query_gain,
        key_gain=key_gain,
        epsilon=0.1,
        sequences=sequences,
    )
    given = queries, queries, keys, values, cache, positions, frequencies if pairs else None
    call_and_replay(lambda: ops.rope_append(*given, **options, backend=backend), queries, pages)
    check(queries, expected_queries)
    slots = pages if layout == "nhd" else pages.transpose(2, 3)
    for i, (_, position, page) in enumerate(tokens[:4]):
        check(slots[page, 0, position % 5], expected_keys[i])
        assert torch.equal(slots[page, 1, position % 5], values[i])
    assert pages.isfinite().sum() == 4 * 2 * heads * size


@pytest.mark.parametrize("table_rows", [1, 70])
def test_rope_append_without_sequences_has_one_row_of_the_table_or_one_for_each_token(backend, table_rows):
    tokens, size = 70, 16
    queries, keys, values = normal(tokens, 4, size).split([2, 1, 1], 1)
    out, pages = poisoned(tokens, 2, size), poisoned(2, tokens, 1, 1, size)
    order = torch.randperm(tokens, device=DEVICE)
    cache = ops.PagedCache(*pages, ints(order).view(table_rows, -1))
    positions, frequencies = ints(range(tokens)) % cache.table.shape[1], normal(size // 2)
    given = out, queries, keys, values, cache, positions, frequencies
    call_and_replay(lambda: ops.rope_append(*given, amplitude=1.5, backend=backend), out, pages)
    check(out, rotated(queries, positions, frequencies, "half_split", None))
    check(cache.keys[order, 0], rotated(keys, positions, frequencies, "half_split", None))
    assert torch.equal(cache.values[order, 0], values)


@pytest.mark.parametrize("backend", ["triton", "cute"], indirect=True)
def test_rope_append_with_no_query_heads_is_refused_and_not_passed_over(backend):
    queries, keys = normal(1, 0, 8), normal(1, 1, 8)
    cache = ops.PagedCache(*poisoned(2, 1, 1, 1, 8), ints([[0]]))
    with pytest.raises(ArgumentError, match="queries has no heads"):
        ops.rope_append(queries, queries, keys, keys, cache, ints([0]), None, backend=backend)


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        (lambda: {"x": normal(2, 7)}, "shape"),
        (lambda: {"x": normal(17, 8), "out": normal(17, 4)}, "16"),
        (lambda: {"weights": normal(4, 8, dtype=F16)}, "weights is float16, but must be float32"),
        (lambda: {"weights": normal(8, 4).T}, r"weights has strides \[1, 4\]"),
        (lambda: {"bias": normal(3)}, "bias has"),
        (lambda: {"x": None}, "x is None"),
    ],
)
def test_each_refuses_the_same(backend, changed, cause):
    with pytest.raises(ArgumentError, match=f"^linear: .*{cause}"):
        ops.linear(
            **{"out": normal(2, 4), "x": normal(2, 8), "weights": normal(4, 8)} | changed(), backend=backend
        )
