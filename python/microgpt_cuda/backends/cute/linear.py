"""Weights go from 16-byte loads straight into the tensor cores, or for float32 into FMAs.

One kernel serves both layouts, since the KN one is the same tensor with its strides swapped.
"""

from collections.abc import Callable
from typing import NamedTuple

from cutlass import Constexpr, Float32, const_expr, cute, range_constexpr
from torch import Tensor

from .launch import await_previous, launch
from .products import load_once, load_tile, multiply, share_sums, shared_sums, store_outputs, zero_sums


class Plan(NamedTuple):
    tokens: int
    rows: int  # of a quad
    depth: int  # packs of each row that a lane has in flight
    warps: int
    divides: bool  # whether no pack lies across the weights' edge
    copy: Callable[[cute.Tensor, cute.Tensor], None]  # of a pack


@cute.jit
def on_tensor_cores(x: cute.Tensor, weights: cute.Tensor, shared: cute.Tensor, plan: Constexpr) -> None:
    quad, lane = cute.arch.lane_idx() // 4, cute.arch.lane_idx() % 4
    own_rows, eights = cute.arch.block_idx()[0] * 8 + quad, shared.shape[1] // 8
    turn = 4 * plan.depth
    sums = zero_sums(plan.rows, eights)
    for first in range(cute.arch.warp_idx() * turn, cute.ceil_div(x.shape[1], 8), plan.warps * turn):
        packs = [first + 4 * step + lane for step in range(plan.depth)]
        tiles = [
            load_tile(weights, (plan.rows, 8), own_rows, pack, plan.divides, plan.copy) for pack in packs
        ]
        tokens = [
            [load_tile(x, (1, 8), 8 * i + quad, pack, plan.divides) for i in range(eights)] for pack in packs
        ]
        cute.arch.sync_warp()  # or the compiler would put each load off until it is needed
        for step in range_constexpr(plan.depth):
            multiply(sums, tiles[step], tokens[step])
    share_sums(shared, sums, cute.make_layout((8, plan.rows), stride=(plan.rows, 1)))


@cute.jit
def with_fmas(x: cute.Tensor, weights: cute.Tensor, shared: cute.Tensor, plan: Constexpr) -> None:
    quad, lane = cute.arch.lane_idx() // 4, cute.arch.lane_idx() % 4
    own_rows, warp = cute.arch.block_idx()[0] * 8 + quad, cute.arch.warp_idx()
    turn = 4 * plan.depth
    sums = cute.make_rmem_tensor((plan.rows, plan.tokens), Float32)
    sums.fill(0)
    for first in range(warp * turn, cute.ceil_div(x.shape[1], 4), plan.warps * turn):
        packs = [first + 4 * step + lane for step in range(plan.depth)]
        tiles = [
            load_tile(weights, (plan.rows, 4), own_rows, pack, plan.divides, plan.copy) for pack in packs
        ]
        cute.arch.sync_warp()
        for step in range_constexpr(plan.depth):
            tokens = load_tile(x, (plan.tokens, 4), 0, packs[step], plan.divides)
            for token in range_constexpr(plan.tokens):
                for i in range_constexpr(4 * plan.rows):
                    row, k = i // 4, i % 4
                    sums[row, token] = cute.fma(tiles[step][row, k], tokens[token, k], sums[row, token])
    for token in range_constexpr(plan.tokens):
        for row in range_constexpr(plan.rows):
            total = cute.arch.warp_reduction_sum(sums[row, token], threads_in_group=4)
            if lane == 0:
                shared[quad * plan.rows + row, token, warp] = total


@cute.kernel
def kernel(
    out: cute.Tensor,
    x: cute.Tensor,
    weights: cute.Tensor,
    bias: cute.Tensor | None,
    plan: Constexpr,
    overlaps: Constexpr,
) -> None:
    shared = shared_sums(8 * plan.rows, 8 * cute.ceil_div(plan.tokens, 8), plan.warps)
    await_previous(overlaps)
    if const_expr(x.element_type is Float32):
        with_fmas(x, weights, shared, plan)
    else:
        on_tensor_cores(x, weights, shared, plan)
    store_outputs(out, bias, shared)


def plan_for(m: int, n: int, k: int, pack: int, is_kn: bool) -> tuple[int, int, int]:
    """Rows, depth and warps. Large blocks read the longest stretches of a row at once."""
    if is_kn:  # a load is a pack of outputs
        return pack, 8 // pack, 8
    if pack == 4 and m > 4:  # more rows for each load of the tokens
        return 4, 1, 16
    depth = 1 if k % pack else 6 if n <= 1024 else 2 if k <= 1024 else 1
    return 2, depth, min(-(-k // (4 * pack * depth)), 16)


def linear(out: Tensor, x: Tensor, weights: Tensor, bias: Tensor | None, is_kn: bool) -> None:
    (m, n), k = out.shape, x.shape[1]
    pack = 16 // x.element_size()
    rows, depth, warps = plan_for(m, n, k, pack, is_kn)
    is_aligned = weights.data_ptr() % 16 == 0 and weights.stride(0) % pack == 0
    copy = load_once if is_aligned else cute.autovec_copy
    plan = Plan(m, rows, depth, warps, k % pack == 0 and (n % pack == 0 or not is_kn), copy)
    launch(
        kernel, [out, x, weights.T if is_kn else weights, bias], (plan,), (-(-n // (8 * rows)), 1), 32 * warps
    )
