"""A block holds one row in its registers, so each tensor crosses memory once."""

import math

from cutlass import Boolean, Constexpr, Float32, Int32, Int64, const_expr, cute, range_constexpr
from torch import Tensor

from .launch import await_previous, launch
from .packs import load_pack, store_pack, total_of


@cute.jit
def block_sum(value: Float32, warps: Constexpr) -> Float32:
    """Every thread calls it and gets the sum. Each call has its own shared memory, and so one barrier."""
    partial = cute.make_tensor(cute.arch.alloc_smem(Float32, warps), cute.make_layout(warps))
    lane, warp = cute.arch.lane_idx(), cute.arch.warp_idx()
    value = cute.arch.warp_reduction_sum(value)
    if lane == 0:
        partial[warp] = value
    cute.arch.sync_threads()
    value = Float32(0)
    if lane < warps:
        value = partial[lane]
    return cute.arch.warp_reduction_sum(value)


def load_early(
    row: cute.Tensor | None, places: list[Int32], pack: int, inside: list[Boolean]
) -> list[cute.TensorSSA]:
    """The norm's weights go ahead of the sums, so that a lone row makes one trip to memory."""
    return (
        []
        if row is None
        else [load_pack(row, at, pack, there) for at, there in zip(places, inside, strict=True)]
    )


@cute.kernel
def kernel(
    out: cute.Tensor,
    x: cute.Tensor,
    residual: cute.Tensor | None,
    new_residual: cute.Tensor | None,
    gain: cute.Tensor | None,
    bias: cute.Tensor | None,
    centres: Constexpr,
    epsilon: Constexpr,
    pack: Constexpr,
    warps: Constexpr,
    overlaps: Constexpr,
) -> None:
    width = out.shape[1]
    turns = cute.ceil_div(width // pack, 32 * warps)
    row = Int64(cute.arch.block_idx()[0])
    places = [turn * 32 * warps + cute.arch.thread_idx()[0] for turn in range(turns)]
    inside = [place < width // pack for place in places]
    held = cute.make_rmem_tensor((pack, turns), Float32)
    await_previous(overlaps)
    gains, biases = load_early(gain, places, pack, inside), load_early(bias, places, pack, inside)
    for turn in range_constexpr(turns):
        total = load_pack(x[row, None], places[turn], pack, inside[turn])
        if const_expr(residual is not None):
            total += load_pack(residual[row, None], places[turn], pack, inside[turn])
        if const_expr(new_residual is not None):
            store_pack(new_residual[row, None], places[turn], total, inside[turn])
            total = total.to(new_residual.element_type).to(Float32)
        held[None, turn].store(total)

    if const_expr(centres):
        mean = block_sum(total_of(held.load()), warps) / width
        for turn in range_constexpr(turns):
            if inside[turn]:
                held[None, turn].store(held[None, turn].load() - mean)
    scale = cute.rsqrt(block_sum(total_of(held.load() * held.load()), warps) / width + epsilon)
    for turn in range_constexpr(turns):
        normed = held[None, turn].load() * scale
        if const_expr(gain is not None):
            normed *= gains[turn]
        if const_expr(bias is not None):
            normed += biases[turn]
        store_pack(out[row, None], places[turn], normed, inside[turn])


def warps_for(packs: int) -> int:
    """A pack for each thread, as far as that goes."""
    return min(-(-packs // 32), 16 if packs <= 2048 else 32)


def residual_norm(
    out: Tensor,
    x: Tensor,
    residual: Tensor | None,
    new_residual: Tensor | None,
    gain: Tensor | None,
    bias: Tensor | None,
    centres: bool,
    epsilon: float,
) -> None:
    rows, width = out.shape
    pack = math.gcd(width, 8)
    warps = warps_for(width // pack)
    launch(
        kernel,
        [out, x, residual, new_residual, gain, bias],
        (centres, float(epsilon), pack, warps),
        (rows, 1),
        32 * warps,
    )
