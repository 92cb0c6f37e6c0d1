"""A block holds one row, so each tensor crosses memory once."""

import triton
import triton.language as tl
from torch import Tensor

from .overlap import await_previous, overlapping


@triton.jit
def kernel(
    out: tl.tensor,
    x: tl.tensor,
    residual: tl.tensor,
    new_residual: tl.tensor,
    gain: tl.tensor,
    bias: tl.tensor,
    strides: tl.tuple,
    epsilon: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    CENTRES: tl.constexpr,
    OVERLAPS: tl.constexpr,
) -> None:
    out_stride, x_stride, residual_stride, new_stride = strides
    row = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, BLOCK)
    inside = columns < WIDTH
    await_previous(OVERLAPS)
    total = tl.load(x + row * x_stride + columns, inside, 0).to(tl.float32)
    if gain is not None:  # loaded early, so that a lone row makes one trip to memory
        gains = tl.load(gain + columns, inside)
    if bias is not None:
        biases = tl.load(bias + columns, inside)
    if residual is not None:
        total += tl.load(residual + row * residual_stride + columns, inside, 0).to(tl.float32)
    if new_residual is not None:
        stored = total.to(new_residual.dtype.element_ty)
        tl.store(new_residual + row * new_stride + columns, stored, inside)
        total = stored.to(tl.float32)

    if CENTRES:
        total = tl.where(inside, total - tl.sum(total) / WIDTH, 0)
    total *= tl.rsqrt(tl.sum(total * total) / WIDTH + epsilon)
    if gain is not None:
        total *= gains.to(tl.float32)
    if bias is not None:
        total += biases.to(tl.float32)
    tl.store(out + row * out_stride + columns, total, inside)


def warps_for(rows: int, block: int) -> int:
    """16 bytes for each thread. Many short rows get a warp each, which sums with no barrier."""
    return 1 if rows >= 1024 and block <= 1024 else min(max(block // 256, 1), 16)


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
    block = triton.next_power_of_2(width)
    strides = tuple(0 if each is None else each.stride(0) for each in (out, x, residual, new_residual))
    kernel[(rows,)](
        out,
        x,
        residual,
        new_residual,
        gain,
        bias,
        strides,
        float(epsilon),
        width,
        block,
        centres,
        num_warps=warps_for(rows, block),
        **overlapping(out),
    )
