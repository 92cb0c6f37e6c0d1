"""A few lanes take one head, and each lane two packs at a time: both sides of some pairs."""

import math
from typing import NamedTuple

from cutlass import Boolean, Constexpr, Float32, Int32, Int64, const_expr, cute, range_constexpr
from torch import Tensor

from .launch import await_previous, launch
from .packs import load_pack, store_pack, total_of

THREADS = 128
TAU_HIGH, TAU_LOW = 6.2831854820251465, -1.7484556e-07  # two floats that add up to 2 pi


class Plan(NamedTuple):
    pack: int
    lanes: int  # of a head
    pairs: int
    interleaves: bool
    amplitude: float
    epsilon: float


@cute.jit
def turn(held: cute.Tensor, angles: cute.TensorSSA, plan: Constexpr) -> None:
    """Turns two packs. The hardware's sine is exact only near zero, so whole turns come off first."""
    strides = (2, 1) if plan.interleaves else (1, plan.pack)
    pairs = cute.make_tensor(held.iterator, cute.make_layout((plan.pack, 2), stride=strides))
    for i in range_constexpr(plan.pack):
        whole = cute.roundeven(angles[i] * (-1 / math.tau))
        angle = cute.fma(whole, Float32(TAU_LOW), cute.fma(whole, Float32(TAU_HIGH), angles[i]))
        cosine, sine = (
            plan.amplitude * cute.cos(angle, approx=True),
            plan.amplitude * cute.sin(angle, approx=True),
        )
        a, b = pairs[i, 0], pairs[i, 1]
        pairs[i, 0] = a * cosine - b * sine
        pairs[i, 1] = b * cosine + a * sine


@cute.jit
def move_head(
    source: cute.Tensor,
    target: cute.Tensor,
    is_real: Boolean,
    gain: cute.Tensor | None,
    frequencies: cute.Tensor | None,
    position: Int32,
    plan: Constexpr,
) -> None:
    """Whole warps call it. With no pairs in the plan, it is a copy."""
    lane, size = cute.arch.thread_idx()[0] % plan.lanes, source.shape[0]
    side, packs = plan.pairs // plan.pack, size // plan.pack
    pieces = [first + lane for first in range(0, side, plan.lanes)]
    places = [2 * piece + i if plan.interleaves else piece + i * side for piece in pieces for i in range(2)]
    inside = [piece < side for piece in pieces for _ in range(2)]
    rest = [first + lane for first in range(2 * side, packs, plan.lanes)]
    places, inside = places + rest, inside + [place < packs for place in rest]

    held = cute.make_rmem_tensor((plan.pack, len(places)), Float32)
    for i in range_constexpr(len(places)):
        held[None, i].store(load_pack(source, places[i], plan.pack, is_real & inside[i]))
    if const_expr(gain is not None):
        squares = cute.arch.warp_reduction_sum(
            total_of(held.load() * held.load()), threads_in_group=plan.lanes
        )
        scale = cute.rsqrt(squares / size + plan.epsilon)
        for i in range_constexpr(len(places)):
            held[None, i].store(
                held[None, i].load() * scale * load_pack(gain, places[i], plan.pack, inside[i])
            )
    for i in range_constexpr(len(pieces)):
        turn(
            held[None, 2 * i],
            load_pack(frequencies, pieces[i], plan.pack, inside[2 * i]) * Float32(position),
            plan,
        )
    for i in range_constexpr(len(places)):
        store_pack(target, places[i], held[None, i].load(), is_real & inside[i])


@cute.jit
def page_of(table: cute.Tensor, sequence: Int32, column: Int32) -> Int32:
    page = Int32(-1)
    if (sequence >= 0) & (sequence < table.shape[0]) & (column >= 0) & (column < table.shape[1]):
        page = table[Int64(sequence), column]
    return page


@cute.kernel
def kernel(
    out: cute.Tensor,
    queries: cute.Tensor,
    keys: cute.Tensor,
    values: cute.Tensor,
    key_cache: cute.Tensor,
    value_cache: cute.Tensor,
    table: cute.Tensor,
    positions: cute.Tensor,
    sequences: cute.Tensor | None,
    frequencies: cute.Tensor | None,
    query_gain: cute.Tensor | None,
    key_gain: cute.Tensor | None,
    plan: Constexpr,
    overlaps: Constexpr,
) -> None:
    """The caches are [page, slot, head, element] in either layout. A token's blocks take its queries, and
    then its keys and values."""
    heads = THREADS // plan.lanes
    query_blocks = cute.ceil_div(queries.shape[1], heads)
    token, block, _ = cute.arch.block_idx()
    row, head = Int64(token), block * heads + cute.arch.thread_idx()[0] // plan.lanes
    copying = plan._replace(pairs=0)
    await_previous(overlaps)
    position = positions[token]
    if block < query_blocks:
        move_head(
            queries[row, head, None],
            out[row, head, None],
            head < queries.shape[1],
            query_gain,
            frequencies,
            position,
            plan,
        )
    else:
        head -= query_blocks * heads
        sequence = min(token, table.shape[0] - 1) if const_expr(sequences is None) else sequences[token]
        page = page_of(table, sequence, position // key_cache.shape[1])
        is_real = (head < keys.shape[1]) & (position >= 0) & (page >= 0) & (page < key_cache.shape[0])
        slot = (Int64(page), position % key_cache.shape[1], head, None)
        move_head(keys[row, head, None], key_cache[slot], is_real, key_gain, frequencies, position, plan)
        move_head(values[row, head, None], value_cache[slot], is_real, None, None, position, copying)


def rope_append(
    out: Tensor,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    cache_keys: Tensor,
    cache_values: Tensor,
    cache_table: Tensor,
    positions: Tensor,
    sequences: Tensor | None,
    frequencies: Tensor | None,
    query_gain: Tensor | None,
    key_gain: Tensor | None,
    is_hnd: bool,
    interleaves: bool,
    amplitude: float,
    epsilon: float,
) -> None:
    tokens, query_heads, size = queries.shape
    pairs = 0 if frequencies is None else len(frequencies)
    pack = math.gcd(size, pairs, 16 // out.element_size())
    lanes = min(1 << (max(size // (2 * pack), 1) - 1).bit_length(), 32)
    blocks = sum(-(-heads * lanes // THREADS) for heads in (query_heads, keys.shape[1]))
    caches = [each.transpose(1, 2) if is_hnd else each for each in (cache_keys, cache_values)]
    tensors = [
        out,
        queries,
        keys,
        values,
        *caches,
        cache_table,
        positions,
        sequences,
        frequencies,
        query_gain,
        key_gain,
    ]
    launch(
        kernel,
        tensors,
        (Plan(pack, lanes, pairs, interleaves, float(amplitude), float(epsilon)),),
        (tokens, blocks),
        THREADS,
    )
