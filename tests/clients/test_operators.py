"""The operators on PyTorch's tensors, against PyTorch in float64. These need a GPU."""

import pytest

from microgpt_cuda import ArgumentError, ops, why_no_gpu

if why_no_gpu():
    pytest.skip(why_no_gpu(), allow_module_level=True)
torch = pytest.importorskip("torch")
F = torch.nn.functional

every_type = pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, device="cuda").to(dtype)


def poisoned(*shape, dtype=torch.float32):
    return torch.full(shape, torch.nan, device="cuda", dtype=dtype)


def ints(values, dtype=torch.int32):
    return torch.as_tensor(values, device="cuda").to(dtype)


def check(found, expected):
    """Within two roundings of the largest value, and the error of sums in float32."""
    bound = (2 * torch.finfo(found.dtype).eps + 1e-5) * expected.abs().max().item()
    torch.testing.assert_close(found.double(), expected, rtol=0, atol=bound)


@every_type
@pytest.mark.parametrize("kind", ["rms", "layer"])
def test_residual_norm(dtype, kind):
    x, residual = normal(5, 200, dtype=dtype)[:, :100], normal(5, 100) + 1
    gain, bias = torch.nn.Parameter(normal(100, dtype=dtype)), normal(100, dtype=dtype)
    total = x.double() + residual.double()
    out = poisoned(5, 100, dtype=dtype)
    ops.residual_norm(out, x, residual, new_residual=residual, gain=gain, bias=bias, kind=kind, epsilon=0.1)
    check(residual, total)
    check(out, (F.rms_norm if kind == "rms" else F.layer_norm)(total, [100], eps=0.1) * gain.detach() + bias)


@every_type
@pytest.mark.parametrize(("m", "n", "k"), [(1, 4096, 512), (7, 33, 4100), (16, 64, 8192)])
def test_linear(dtype, m, n, k):
    x, weights, bias = normal(m, k, dtype=dtype), normal(n, k, dtype=dtype), normal(n, dtype=dtype)
    expected = x.double() @ weights.double().T + bias
    out, wide = poisoned(m, n, dtype=dtype), poisoned(m, n)
    ops.linear(out, x, weights, bias)
    ops.linear(wide, x, weights.T.contiguous(), bias, layout="kn")
    check(out, expected)
    check(wide, expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_linear_w4(dtype):
    weights = torch.randint(-8, 8, (40, 256)) / 4
    weights[:, ::64], weights[:, 1::64] = -2, 1.75  # so that 4 bits hold them exactly
    codes, groups = map(ints, ops.pack_int4(weights, 64))
    x, out = normal(3, 256, dtype=dtype), poisoned(3, 40, dtype=dtype)
    ops.linear_w4(out, x, codes, groups, group_size=64)
    check(out, x.double() @ weights.cuda().double().T)


@every_type
@pytest.mark.parametrize("layout", ["nhd", "hnd"])
def test_rope_append_and_attention(dtype, layout):
    tokens, size = 300, 64
    queries, keys, values = normal(tokens, 8, size, dtype=dtype).split([4, 2, 2], dim=1)
    pages = poisoned(20, 2, *((16, 2) if layout == "nhd" else (2, 16)), size, dtype=dtype)
    cache = ops.PagedCache(pages[:, 0], pages[:, 1], ints(torch.randperm(20))[None], layout)
    positions, frequencies = ints(range(tokens)), 0.7 ** torch.arange(size // 2, device="cuda").float()
    rotated = poisoned(tokens, 4, size, dtype=dtype)
    ops.rope_append(rotated, queries, keys, values, cache, positions, frequencies)

    def rotate(heads):
        turns = torch.exp(1j * (positions[:, None, None] * frequencies).double())
        turned = torch.complex(*heads.double().chunk(2, -1)) * turns
        return torch.cat([turned.real, turned.imag], -1)

    def cached(part):
        held = part[cache.table[0].long()]
        return (held if layout == "nhd" else held.transpose(1, 2)).flatten(0, 1)[:tokens]

    check(rotated, rotate(queries))
    check(cached(cache.keys), rotate(keys))
    assert torch.equal(cached(cache.values), values)

    heads = (each.double().transpose(0, 1)[None] for each in (rotated, cached(cache.keys), values))
    expected = F.scaled_dot_product_attention(*heads, is_causal=True, enable_gqa=True)[0].transpose(0, 1)
    out, last = poisoned(tokens, 4, size, dtype=dtype), poisoned(1, 4, size, dtype=dtype)
    ops.attention(out, rotated, cache, positions, run_starts=ints([0, tokens]))
    ops.attention(last, rotated[-1:], cache, positions[-1:])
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


def test_a_given_stream_waits_for_the_tensors_and_cupy_works_too():
    cupy = pytest.importorskip("cupy")
    side, out = torch.cuda.Stream(), poisoned(1, 8)
    torch.cuda._sleep(100_000_000)
    x = normal(1, 8)
    ops.residual_norm(out, x, stream=side)
    side.synchronize()
    expected = F.rms_norm(x.double(), [8], eps=1e-5)
    check(out, expected)
    with cupy.cuda.Stream():
        theirs = cupy.zeros((1, 8), "float32")
        ops.residual_norm(theirs, x)
        check(torch.as_tensor(theirs.get(), device="cuda"), expected)


def test_shapes_that_do_not_fit_are_named():
    with pytest.raises(ArgumentError, match="linear: x has shape"):
        ops.linear(poisoned(2, 4), normal(2, 7), normal(4, 8))
