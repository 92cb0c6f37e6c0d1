"""The operators as a PyTorch user would write them, with random inputs and a check of the outputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Shape = dict[str, Any]
Tensors = tuple[Tensor, ...]
Formula = Callable[..., Tensors]

RECENT: Any = torch  # for what is newer than the PyTorch that the type checker reads
TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
TOLERANCES = {torch.float32: 1e-4, torch.float16: 2**-8, torch.bfloat16: 2**-5}
LOGIT_DEVIATION = 3


@dataclass
class Case:
    make: Callable[[], Tensors]  # one set of inputs
    formula: Formula
    eager: Formula | None = None  # where a user would call something other than what they would compile
    options: dict[str, Any] = field(default_factory=dict)  # inductor's
    check: Callable[[Tensors, Tensors], None] | None = None  # for outputs that are no values near 1

    def verify(self, inputs: Tensors, outputs: Tensors) -> None:
        """Raises unless `outputs` are right. The default is to compare them with the formula in float64."""
        if self.check:
            self.check(inputs, outputs)
            return
        exact = self.formula(*(each.double() if each.is_floating_point() else each for each in inputs))
        for got, wanted in zip(outputs, exact, strict=True):
            tolerance = TOLERANCES[got.dtype]
            close = torch.allclose(got.double(), wanted, rtol=tolerance, atol=tolerance, equal_nan=True)
            expect(close, "an output differs from float64's")


def expect(holds: bool | Tensor, failure: str) -> None:
    if not holds:
        raise ValueError(failure)


def normal(device: str, dtype: torch.dtype, *size: int, deviation: float = 1) -> Tensor:
    values: Tensor = torch.empty(size, device=device, dtype=dtype).normal_(std=deviation)
    return values


def widened(values: Tensor) -> Tensor:
    wide: Tensor = values.to(torch.promote_types(values.dtype, torch.float32))
    return wide


def residual_norm(shape: Shape, device: str) -> Case:
    size = shape["rows"], shape["width"]
    dtype, wide = TYPES[shape["type"]], TYPES[shape["residual"]]
    is_rms = shape["kind"] == "rms"

    def make() -> Tensors:
        gain, bias = normal(device, wide, size[1]), normal(device, wide, size[1])
        return normal(device, dtype, *size), normal(device, wide, *size), gain, bias

    def formula(x: Tensor, residual: Tensor, gain: Tensor, bias: Tensor) -> Tensors:
        total = x + residual
        if is_rms:
            return RECENT.nn.functional.rms_norm(total, gain.shape, gain, 1e-5).to(x.dtype), total
        return functional.layer_norm(total, gain.shape, gain, bias, 1e-5).to(x.dtype), total

    return Case(make, formula)


def triton_product(m: int) -> tuple[Callable[[Tensor, Tensor], Tensor], dict[str, Any]]:
    """A product with [n, k] weights, and the options, that leave inductor no way to call cuBLAS."""

    def reduction(x: Tensor, weights: Tensor) -> Tensor:
        out: Tensor = (widened(x) * widened(weights)).sum(-1).to(x.dtype)[None]
        return out

    def matmul(x: Tensor, weights: Tensor) -> Tensor:
        out: Tensor = x @ weights.to(x.dtype).T
        return out

    if m == 1:
        return reduction, {"coordinate_descent_tuning": True}
    return matmul, {"max_autotune_gemm": True, "max_autotune_gemm_backends": "TRITON"}


def linear(shape: Shape, device: str) -> Case:
    m, n, k, dtype = shape["m"], shape["n"], shape["k"], TYPES[shape["type"]]
    product, options = triton_product(m)

    def make() -> Tensors:
        x = normal(device, dtype, m, k)
        if shape["layout"] == "kn":
            return x, normal(device, dtype, k, n, deviation=k**-0.5).T
        return x, normal(device, dtype, n, k, deviation=k**-0.5)

    return Case(make, lambda x, w: (product(x, w),), lambda x, w: (functional.linear(x, w),), options)


def linear_w4(shape: Shape, device: str) -> Case:
    """Always in bf16, the only type that PyTorch's 4-bit kernel takes. Weight = (code - 8) x scale + zero."""
    m, n, k, group = shape["m"], shape["n"], shape["k"], shape["group_size"]
    product, options = triton_product(m)

    def make() -> Tensors:
        codes = torch.randint(256, (n, k // 2), device=device, dtype=torch.uint8)  # the high half is first
        groups = normal(device, torch.bfloat16, n, k // group, 2, deviation=0.1 * k**-0.5)  # scale, zero
        packed = RECENT._convert_weight_to_int4pack(codes, 8)
        return (
            normal(device, torch.bfloat16, m, k),
            codes,
            groups,
            packed,
            groups.transpose(0, 1).contiguous(),
        )

    def formula(x: Tensor, codes: Tensor, groups: Tensor, _packed: Tensor, _by_group: Tensor) -> Tensors:
        shifts = 4 - 4 * torch.arange(2, device=codes.device, dtype=torch.int32)
        centred = ((codes[..., None].int() >> shifts) & 15).view(n, -1, group) - 8
        weights = centred * widened(groups[..., :1]) + widened(groups[..., 1:])
        return (product(x, weights.view(n, k)),)

    def eager(x: Tensor, _codes: Tensor, _groups: Tensor, packed: Tensor, by_group: Tensor) -> Tensors:
        return (RECENT._weight_int4pack_mm(x, packed, group, by_group),)

    return Case(make, formula, eager, options)


def rope_append(shape: Shape, device: str) -> Case:
    """It is given each token's cosines, sines, page and slot, which a model works out once for all layers."""
    tokens, size, page_size = shape["tokens"], shape["head_size"], shape["page_size"]
    dtype, kv_heads, is_nhd = TYPES[shape["type"]], shape["kv_heads"], shape["layout"] == "nhd"
    run, token = tokens // shape["sequences"], torch.arange(tokens, device=device)
    positions = shape["first_position"] + token % run
    columns = (positions // page_size) - shape["first_position"] // page_size
    pages_each = int(columns.max()) + 1
    table = torch.randperm(shape["sequences"] * pages_each, device=device)
    places = table[token // run * pages_each + columns], positions % page_size
    angles = positions[:, None, None] * 1e4 ** (torch.arange(size // 2, device=device) * -2 / size)
    turns = angles.cos().to(dtype), angles.sin().to(dtype)
    page = (page_size, kv_heads, size) if is_nhd else (kv_heads, page_size, size)

    def make() -> Tensors:
        heads = [normal(device, dtype, tokens, n, size) for n in (shape["query_heads"], kv_heads, kv_heads)]
        caches = [torch.full((len(table), *page), torch.nan, device=device, dtype=dtype) for _ in range(2)]
        return (*heads, *caches, *turns, *places)

    def formula(*inputs: Tensor) -> Tensors:
        queries, keys, values, key_cache, value_cache, cosines, sines, pages, slots = inputs

        def rotated(heads: Tensor) -> Tensor:
            a, b = heads.chunk(2, -1)
            return torch.cat((a * cosines - b * sines, b * cosines + a * sines), -1)

        for cache, heads in ((key_cache, rotated(keys)), (value_cache, values)):
            if is_nhd:
                cache[pages, slots] = heads
            else:
                cache[pages, :, slots] = heads
        return rotated(queries), key_cache, value_cache

    return Case(make, formula)


def random_logits(shape: Shape, device: str) -> Callable[[], Tensors]:
    size = shape["rows"], shape["vocabulary"]
    return lambda: (normal(device, TYPES[shape["type"]], *size, deviation=LOGIT_DEVIATION),)


def softmax_top_k(shape: Shape, device: str) -> Case:
    k = shape["k"]

    def formula(logits: Tensor) -> Tensors:
        best, ids = logits.softmax(-1, dtype=torch.float32).topk(k)
        return best, ids

    def check(inputs: Tensors, outputs: Tensors) -> None:
        exact = inputs[0].double().softmax(-1)
        best, ids = outputs
        expect(ids.min() >= 0, "an id was not written")
        for got in (best.double(), exact.gather(-1, ids)):
            expect(torch.allclose(got, exact.topk(k).values, rtol=1e-4, atol=0), "these are not the k best")

    return Case(random_logits(shape, device), formula, check=check)


def sample(shape: Shape, device: str) -> Case:
    temperature, top_k, top_p = shape["temperature"], shape["top_k"], shape["top_p"]

    def draw(probabilities: Tensor) -> Tensor:
        """As torch.multinomial does, less the checks that it makes of its input."""
        scores: Tensor = probabilities / torch.empty_like(probabilities).exponential_()
        return torch.argmax(scores, -1, keepdim=True)

    def ranked(logits: Tensor) -> Tensors:
        """The probabilities that top-k leaves, in order, the sum of those before each, and their ids."""
        best, ids = logits.topk(top_k) if top_k else logits.sort(descending=True)
        probabilities = (best / temperature).softmax(-1)
        return probabilities, probabilities.cumsum(-1) - probabilities, ids

    def formula(logits: Tensor) -> Tensors:
        if temperature == 0:
            return (logits.argmax(-1, keepdim=True),)
        if top_k == 0 and top_p == 1:
            return (draw((logits / temperature).softmax(-1)),)
        probabilities, before, ids = ranked(logits)
        return (ids.gather(-1, draw(probabilities * (before < top_p))),)

    def check(inputs: Tensors, outputs: Tensors) -> None:
        """The noise is PyTorch's own, so any token that the filters keep is right."""
        logits, tokens = inputs[0].double(), outputs[0]
        if temperature == 0:
            kept = tokens == logits.argmax(-1, keepdim=True)
        else:
            _, before, ids = ranked(logits)
            kept = (ids == tokens) & (before < top_p + 1e-4)
        expect(kept.any(-1).all(), "a token is one that the filters remove")

    return Case(random_logits(shape, device), formula, check=check)


CASES = {
    case.__name__: case for case in (residual_norm, linear, linear_w4, rope_append, softmax_top_k, sample)
}
