"""4-bit weights, in tiles of 16 outputs and 64 inputs. A band is the tiles of 16 outputs.

The packing gives each lane one 16-byte load of a tile, which is what it owes the tensor cores. Those
multiply the integers, and each tile's scales apply to its sums.
"""

from cutlass import Constexpr, Float16, Float32, Int32, Int64, cute, range_constexpr
from torch import Tensor

from .launch import await_previous, launch
from .products import load_tile, multiply, share_sums, shared_sums, store_outputs, zero_sums


def load(source: cute.Tensor) -> cute.Tensor:
    held = cute.make_fragment_like(source)
    cute.autovec_copy(source, held)
    return held


@cute.jit
def unpack(word: Int32, zero: Int32, codes: cute.Tensor) -> None:
    """Writes 8 codes less `zero`. A code in the lowest bits of the float `base` adds itself to that."""
    base = (0x6400 if codes.element_type is Float16 else 0x4300) * 0x10001  # two of 1024, or of 128
    raised, zeros = cute.make_rmem_tensor(4, Int32), cute.make_rmem_tensor(4, Int32)
    for pair in range_constexpr(4):
        raised[pair] = word >> 4 * pair & 0x000F000F | base
        zeros[pair] = zero * 0x10001 + base
    codes.store(
        cute.recast_tensor(raised, codes.element_type).load()
        - cute.recast_tensor(zeros, codes.element_type).load()
    )


@cute.jit
def add_tile(sums: cute.Tensor, words: cute.Tensor, groups: cute.Tensor, tokens: Constexpr) -> None:
    """`words` is [(row of two, half)], `groups` is [row of two], and `tokens` has a list for each half."""
    unscaled = zero_sums(2, sums.shape[1])
    codes = cute.make_rmem_tensor(cute.make_layout((2, 8), stride=(8, 1)), tokens[0][0].element_type)
    for half in range_constexpr(2):
        for row in range_constexpr(2):
            unpack(words[2 * half + row], groups[row] & 15, codes[row, None])
        multiply(unscaled, codes, tokens[half])
    for i in range_constexpr(cute.size(sums)):
        sums[i] = cute.fma(unscaled[i], (groups[i // 2 % 2] & -16).bitcast(Float32), sums[i])


@cute.kernel
def kernel(
    out: cute.Tensor,
    x: cute.Tensor,
    codes: cute.Tensor,
    groups: cute.Tensor,
    bias: cute.Tensor | None,
    group_tiles: Constexpr,
    eights: Constexpr,
    bands: Constexpr,
    depth: Constexpr,
    warps: Constexpr,
    overlaps: Constexpr,
) -> None:
    """`codes` is [band, tile, lane, 4], and `groups` is [band, group, quad, 2]."""
    lane, tiles, divides = cute.arch.lane_idx(), codes.shape[1], x.shape[1] % 8 == 0
    own = [Int64(min(cute.arch.block_idx()[0] * bands + band, codes.shape[0] - 1)) for band in range(bands)]
    shared = shared_sums(16 * bands, 8 * eights, warps)
    sums = zero_sums(2 * bands, eights)
    await_previous(overlaps)
    for first in range(cute.arch.warp_idx() * depth, tiles, warps * depth):
        # A tile past the last repeats it, and meets tokens of zero.
        inside = [min(first + step, tiles - 1) for step in range(depth)]
        words = [[load(codes[band, tile, lane, None]) for band in own] for tile in inside]
        scales = [
            [load(groups[band, tile // group_tiles, lane // 4, None]) for band in own] for tile in inside
        ]
        cute.arch.sync_warp()  # or the compiler would put each load off until it is needed
        for step in range_constexpr(depth):
            packs = [8 * (first + step) + 4 * half + lane % 4 for half in range(2)]
            tokens = [
                [load_tile(x, (1, 8), 8 * i + lane // 4, pack, divides) for i in range(eights)]
                for pack in packs
            ]
            for i in range_constexpr(bands):
                add_tile(sums[None, i, None], words[step][i], scales[step][i], tokens)
    share_sums(shared, sums, cute.make_layout((8, (2, bands)), stride=(2, (1, 16))))
    store_outputs(out, bias, shared)


def plan_for(m: int, n: int) -> tuple[int, int, int]:
    """Bands, the tiles of each that a warp has in flight, and warps. Few blocks need more warps."""
    return (2, 2, 8) if n > 4096 else (1, 4, 32) if n <= 2048 and m <= 8 else (1, 2, 16)


def linear_w4(
    out: Tensor, x: Tensor, codes: Tensor, groups: Tensor, bias: Tensor | None, group_size: int
) -> None:
    m, n = out.shape
    all_bands = -(-n // 16)
    bands, depth, warps = plan_for(m, n)
    tensors = [out, x, codes.view(all_bands, -1, 32, 4), groups.view(all_bands, -1, 8, 2), bias]
    launch(
        kernel,
        tensors,
        (group_size // 64, -(-m // 8), bands, depth, warps),
        (-(-all_bands // bands), 1),
        32 * warps,
    )
