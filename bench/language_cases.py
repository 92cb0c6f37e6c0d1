"""Four of operator_cases.py's operators through `microgpt_cuda.ops`, in any of its three languages."""

from collections.abc import Callable

import torch
from operator_cases import CASES, TYPES, Case, Formula, Shape, Tensors, normal
from torch import Tensor

from microgpt_cuda import ops

BACKENDS: dict[str, ops.Backend] = {"CUDA C++": "cuda", "Triton": "triton", "CuTe DSL": "cute"}
WORKSPACE_BYTES = 1 << 22


def ported(case: Case, convert: Callable[..., Tensors], call: Formula, count: int) -> Case:
    """`call` takes the `count` tensors that `convert` makes of the inputs, which then check its outputs."""

    def make() -> Tensors:
        inputs = case.make()
        return (*convert(*inputs), *inputs)

    def check(tensors: Tensors, outputs: Tensors) -> None:
        case.verify(tensors[count:], outputs)

    return Case(make, lambda *tensors: call(*tensors[:count]), check=check)


def residual_norm(shape: Shape, device: str, backend: ops.Backend) -> Case:
    def convert(x: Tensor, residual: Tensor, gain: Tensor, bias: Tensor) -> Tensors:
        for row in (gain, bias):
            row.copy_(row.to(x.dtype))  # so that the check has the same values
        return x, residual, gain.to(x.dtype), bias.to(x.dtype)

    def call(x: Tensor, residual: Tensor, gain: Tensor, bias: Tensor) -> Tensors:
        out, total = torch.empty_like(x), torch.empty_like(residual)
        added = None if shape["kind"] == "rms" else bias
        ops.residual_norm(
            out, x, residual, new_residual=total, gain=gain, bias=added, kind=shape["kind"], backend=backend
        )
        return out, total

    return ported(CASES["residual_norm"](shape, device), convert, call, 4)


def linear(shape: Shape, device: str, backend: ops.Backend) -> Case:
    workspace = torch.empty(WORKSPACE_BYTES, dtype=torch.uint8, device=device)

    def call(x: Tensor, weights: Tensor) -> Tensors:
        out = x.new_empty(shape["m"], shape["n"])
        ops.linear(out, x, weights, layout=shape["layout"], workspace=workspace, backend=backend)
        return (out,)

    return ported(
        CASES["linear"](shape, device), lambda x, w: (x, w.T if shape["layout"] == "kn" else w), call, 2
    )


def linear_w4(shape: Shape, device: str, backend: ops.Backend) -> Case:
    """Every set has a copy of the same weights, which 4 bits hold exactly."""
    m, n, k, group_size = shape["m"], shape["n"], shape["k"], shape["group_size"]
    workspace = torch.empty(WORKSPACE_BYTES, dtype=torch.uint8, device=device)
    band = torch.randint(-8, 8, (16, k)).div(256)
    band[:, ::group_size], band[:, 1::group_size] = -8 / 256, 7 / 256
    packed = [torch.from_numpy(part).to(device) for part in ops.pack_int4(band.numpy(), group_size)]

    def make() -> Tensors:
        return (normal(device, TYPES[shape["type"]], m, k), *(part.repeat(n // 16) for part in packed))

    def call(x: Tensor, codes: Tensor, groups: Tensor) -> Tensors:
        out = x.new_empty(m, n)
        ops.linear_w4(out, x, codes, groups, group_size=group_size, workspace=workspace, backend=backend)
        return (out,)

    def exact(x: Tensor, *_packed: Tensor) -> Tensors:
        return ((x @ band.to(x).T).repeat(1, n // 16),)

    return Case(make, call, check=Case(make, exact).verify)


def rope_append(shape: Shape, device: str, backend: ops.Backend) -> Case:
    case, size, page_size = CASES["rope_append"](shape, device), shape["head_size"], shape["page_size"]
    run, token = shape["tokens"] // shape["sequences"], torch.arange(shape["tokens"], device=device)
    sequences, positions = token // run, shape["first_position"] + token % run
    table = torch.full((shape["sequences"], int(positions.max()) // page_size + 1), -1, device=device)
    table[sequences, positions // page_size] = case.make()[-2]
    table, sequences, positions = table.int(), sequences.int(), positions.int()
    frequencies = 1e4 ** (torch.arange(size // 2, device=device) * -2 / size)

    def call(
        queries: Tensor, keys: Tensor, values: Tensor, key_cache: Tensor, value_cache: Tensor
    ) -> Tensors:
        out, cache = torch.empty_like(queries), ops.PagedCache(key_cache, value_cache, table, shape["layout"])
        ops.rope_append(
            out, queries, keys, values, cache, positions, frequencies, sequences=sequences, backend=backend
        )
        return out, key_cache, value_cache

    return ported(case, lambda *inputs: inputs[:5], call, 5)


PORTS = {port.__name__: port for port in (residual_norm, linear, linear_w4, rope_append)}
