"""The operators that are in CUDA C++ alone, and streams and workspaces. These need a GPU."""

import pytest
import torch
from torch.nn import functional as F

from microgpt_cuda import ArgumentError, ops
from operands import DEVICE, TYPES, check, ints, normal, poisoned

pytestmark = pytest.mark.skipif(DEVICE == "cpu", reason="there is no GPU")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("layout", ["nhd", "hnd"])
def test_attention(dtype, layout):
    tokens, size = 300, 64
    queries, keys, values = normal(tokens, 8, size, dtype=dtype).split([4, 2, 2], dim=1)
    pages = poisoned(20, 2, *((16, 2) if layout == "nhd" else (2, 16)), size, dtype=dtype)
    cache = ops.PagedCache(pages[:, 0], pages[:, 1], ints(torch.randperm(20))[None], layout)
    positions = ints(range(tokens))
    ops.rope_append(queries, queries, keys, values, cache, positions, None)

    heads = (each.double().transpose(0, 1)[None] for each in (queries, keys, values))
    expected = F.scaled_dot_product_attention(*heads, is_causal=True, enable_gqa=True)[0].transpose(0, 1)
    out, last = poisoned(tokens, 4, size, dtype=dtype), poisoned(1, 4, size, dtype=dtype)
    ops.attention(out, queries, cache, positions, run_starts=ints([0, tokens]))
    ops.attention(last, queries[-1:], cache, positions[-1:])
    check(out, expected)
    check(last, expected[-1:])


def test_softmax_top_k_and_sample():
    logits = normal(3, 50_000)
    ids, probabilities = ints([[-1] * 5] * 3), poisoned(3, 5)
    ops.softmax_top_k(ids, probabilities, logits)
    best = logits.double().softmax(-1).topk(5)
    assert torch.equal(ids, ints(best.indices))
    check(probabilities, best.values)

    shares = torch.tensor([0.5, 0.3, 0.15, 0.05], device="cuda")
    tokens, draws = ints([-1] * 20_000), ints([[row // 100, row % 100] for row in range(20_000)], torch.int64)
    ops.sample(tokens, shares.log().repeat(20_000, 1), draws, top_k=3, seed=1)
    torch.testing.assert_close(tokens.bincount() / 20_000, shares[:3] / 0.95, rtol=0, atol=0.015)


@pytest.mark.parametrize("has_workspace", [False, True])
def test_a_graph_captures_them_on_the_current_stream(has_workspace):
    x, weights = normal(2, 8192), normal(64, 8192)
    normed, out = poisoned(2, 8192), poisoned(2, 64)
    with pytest.raises(ArgumentError, match="workspace has 16 bytes"):  # so this shape needs one
        ops.linear(out, x, weights, workspace=ints([0] * 16, torch.uint8))
    workspace = torch.empty(1 << 20, dtype=torch.uint8, device="cuda") if has_workspace else None
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        ops.residual_norm(normed, x)
        ops.linear(out, normed, weights, workspace=workspace)
    assert out.isnan().all()
    for _ in range(3):
        x.normal_()
        graph.replay()
        check(out, F.rms_norm(x.double(), [8192], eps=1e-5) @ weights.double().T)


@pytest.mark.parametrize("backend", ["cuda", "triton", "cute"])
def test_a_given_stream_waits_for_the_tensors_and_cupy_works_too(backend):
    cupy = pytest.importorskip("cupy")
    side, out = torch.cuda.Stream(), poisoned(1, 8)
    ops.residual_norm(out, out, backend=backend)  # compiles it
    torch.cuda._sleep(100_000_000)
    x = normal(1, 8)
    ops.residual_norm(out, x, stream=side, backend=backend)
    side.synchronize()
    expected = F.rms_norm(x.double(), [8], eps=1e-5)
    check(out, expected)
    with cupy.cuda.Stream():
        theirs = cupy.zeros((1, 8), "float32")
        ops.residual_norm(theirs, x, backend=backend)
        check(torch.as_tensor(theirs.get(), device="cuda"), expected)


def test_shapes_that_do_not_fit_are_named():
    with pytest.raises(ArgumentError, match="linear: x has shape"):
        ops.linear(poisoned(2, 4), normal(2, 7), normal(4, 8))
