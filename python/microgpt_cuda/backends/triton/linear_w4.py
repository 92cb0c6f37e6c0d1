"""4-bit weights, in tiles of 16 outputs and 64 inputs. A band is the tiles of 16 outputs.

A block takes several tiles of a band at once as one batched tl.dot, which gives each to a warp. The tensor
cores multiply the integers, and each tile's scales apply to its sums.
"""

import triton
import triton.language as tl
from torch import Tensor

from .linear import store_outputs
from .overlap import await_previous, overlapping

BANDS = tl.constexpr(2)  # of a block, which so reads x half as often as with one


@triton.jit
def unpack(words: tl.tensor, zeros: tl.tensor, TYPE: tl.constexpr) -> tl.tensor:
    """From [turns, outputs, 8] words to [turns, outputs, 64] codes less their zeros.

    A code in the lowest bits of the float `BASE` adds itself to that, which is quicker than a conversion.
    """
    BASE: tl.constexpr = 0x6400 if TYPE.is_fp16() else 0x4300  # 1024 and 128
    pairs = (words[:, :, :, None] >> (4 * tl.arange(0, 4))) & 0x000F000F | BASE * 0x10001
    codes = tl.join(pairs.to(tl.int16), (pairs >> 16).to(tl.int16)).reshape(
        words.shape[0], words.shape[1], 64
    )
    return codes.to(TYPE, bitcast=True) - (zeros | BASE).to(tl.int16).to(TYPE, bitcast=True)[:, :, None]


@triton.jit
def kernel(
    out: tl.tensor,
    x: tl.tensor,
    codes: tl.tensor,
    groups: tl.tensor,
    bias: tl.tensor,
    strides: tl.tuple,
    m: tl.tensor,
    n: tl.tensor,
    K: tl.constexpr,
    GROUP: tl.constexpr,
    TOKENS: tl.constexpr,
    TURNS: tl.constexpr,
    STAGES: tl.constexpr,
    OVERLAPS: tl.constexpr,
) -> None:
    TILES: tl.constexpr = (K + 63) // 64
    GROUPS: tl.constexpr = (K + GROUP - 1) // GROUP
    out_stride, x_stride = strides
    first_band = tl.program_id(0).to(tl.int64) * BANDS
    bands = tl.minimum(first_band + tl.arange(0, BANDS), (n - 1) // 16)[None, :, None]
    tokens = tl.arange(0, TOKENS).to(tl.int64)[None, None, :]
    sums = tl.zeros((TURNS, 16 * BANDS, TOKENS), tl.float32)
    await_previous(OVERLAPS)
    for first in tl.range(0, TILES, TURNS, num_stages=STAGES):
        turns = first + tl.arange(0, TURNS)[:, None, None]
        tiles = tl.minimum(turns, TILES - 1)  # one past the last repeats it, and meets tokens of zero
        words = tl.load(
            codes + (bands * TILES + tiles) * 128 + tl.arange(0, 128), eviction_policy="evict_first"
        )
        # A tile's words are [pair of outputs, quarter, half, output of the pair].
        words = words.reshape(TURNS, 8 * BANDS, 4, 2, 2).permute(0, 1, 4, 3, 2).reshape(TURNS, 16 * BANDS, 8)
        group = tl.load(groups + (bands * GROUPS + tiles // (GROUP // 64)) * 16 + tl.arange(0, 16)).reshape(
            TURNS, 16 * BANDS
        )
        inputs = 64 * turns + tl.arange(0, 64)[None, :, None]
        rows = tl.load(x + tokens * x_stride + inputs, (tokens < m) & (inputs < K), 0)
        scales = (group & -16).to(tl.float32, bitcast=True)
        sums += tl.dot(unpack(words, group & 15, x.dtype.element_ty), rows) * scales[:, :, None]
    store_outputs(out, bias, tl.sum(sums, 0), 16 * first_band + tl.arange(0, 16 * BANDS), out_stride, m, n)


def plan_for(m: int, n: int) -> tuple[int, int]:
    """Turns and stages."""
    return (2, 4) if m <= 8 and n > 4096 else (4, 6)


def linear_w4(
    out: Tensor, x: Tensor, codes: Tensor, groups: Tensor, bias: Tensor | None, group_size: int
) -> None:
    (m, n), k = out.shape, x.shape[1]
    turns, stages = plan_for(m, n)
    strides = out.stride(0), x.stride(0)
    kernel[(triton.cdiv(n, 16 * BANDS.value),)](
        out,
        x,
        codes,
        groups,
        bias,
        strides,
        m,
        n,
        k,
        group_size,
        8 if m <= 8 else 16,
        turns,
        stages,
        num_warps=turns,
        **overlapping(out),
    )
