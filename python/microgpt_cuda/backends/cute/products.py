"""What the two projections share. A block takes some outputs, and its warps take turns along the inputs.

A warp is 8 quads of 4 lanes. A quad has a few rows of weights, and each of its lanes a pack of each row. The
tensor cores expect a lane's inputs in another order, but a sum does not mind which, if the tokens agree.
"""

from cutlass import Constexpr, Float32, Int32, Int64, const_expr, cute, range_constexpr


def load_once(pack: cute.Tensor, held: cute.Tensor) -> None:
    """Copies 16 aligned bytes past the L1 cache, and has the L2 cache fetch the rest of their line."""
    atom = cute.make_copy_atom(
        cute.nvgpu.CopyG2ROp(),
        pack.element_type,
        num_bits_per_copy=128,
        l2_prefetch_size=cute.nvgpu.L2PrefetchSize.SIZE_128B,
        l1c_evict_priority=cute.nvgpu.CacheEvictionPriority.NO_ALLOCATE,
    )
    cute.copy(atom, pack, held)


@cute.jit
def load_tile(
    matrix: cute.Tensor,
    shape: Constexpr,
    row: Int32,
    column: Int32,
    divides: Constexpr,
    copy: Constexpr = cute.autovec_copy,
) -> cute.Tensor:
    """The tile at that row and column of tiles, with zeros outside the matrix."""
    tile = cute.local_tile(matrix, shape, (Int64(row), Int64(column)))
    held = cute.make_fragment_like(tile)
    held.fill(0)
    rows_left, columns_left = matrix.shape[0] - row * shape[0], matrix.shape[1] - column * shape[1]
    if const_expr(divides and matrix.stride[1] == 1):  # each row is a pack
        for i in range_constexpr(shape[0]):
            if (i < rows_left) & (columns_left > 0):
                copy(tile[i, None], held[i, None])
    elif const_expr(divides):  # each column is
        for j in range_constexpr(shape[1]):
            if (rows_left > 0) & (j < columns_left):
                copy(tile[None, j], held[None, j])
    else:
        for i in range_constexpr(shape[0]):
            for j in range_constexpr(shape[1]):
                if (i < rows_left) & (j < columns_left):
                    held[i, j] = tile[i, j]
    return held


def zero_sums(rows: int, eights: int) -> cute.Tensor:
    """The tensor cores' sums: [(token of two, row of two), pair of rows, eight of tokens]."""
    sums = cute.make_rmem_tensor(((2, 2), rows // 2, eights), Float32)
    sums.fill(0)
    return sums


@cute.jit
def multiply(sums: cute.Tensor, weights: cute.Tensor, tokens: Constexpr) -> None:
    """`weights` is this lane's [rows, 8]. For each eight of tokens, `tokens` has [1, 8] of its quad's one."""
    element = weights.element_type
    product = cute.make_tiled_mma(cute.nvgpu.warp.MmaF16BF16Op(element, Float32, (16, 8, 16)))
    a = cute.make_rmem_tensor(((2, 2, 2), sums.shape[1], 2), element)
    b = cute.make_rmem_tensor(((2, 2), sums.shape[2], 2), element)
    for i in range_constexpr(8):
        for row in range_constexpr(weights.shape[0]):
            a[(i % 2, row % 2, i // 2 % 2), row // 2, i // 4] = weights[row, i]
        for eight in range_constexpr(len(tokens)):
            b[i % 4, eight, i // 4] = tokens[eight][0, i]
    cute.gemm(product, sums, a, b, sums)


def shared_sums(outputs: int, tokens: int, warps: int) -> cute.Tensor:
    """[output, token, warp]. The spare float spreads the tokens over the banks."""
    layout = cute.make_layout((outputs, tokens, warps), stride=(1, outputs + 1, tokens * (outputs + 1)))
    return cute.make_tensor(cute.arch.alloc_smem(Float32, cute.cosize(layout)), layout)


@cute.jit
def share_sums(shared: cute.Tensor, sums: cute.Tensor, output_of: cute.Layout) -> None:
    """`output_of` maps a quad and one of its rows to the block's output."""
    quad, lane = cute.arch.lane_idx() // 4, cute.arch.lane_idx() % 4
    for row in range_constexpr(2 * sums.shape[1]):
        for i in range_constexpr(2 * sums.shape[2]):
            token = i // 2 * 8 + 2 * lane + i % 2
            shared[output_of((quad, row)), token, cute.arch.warp_idx()] = sums[
                (i % 2, row % 2), row // 2, i // 2
            ]


@cute.jit
def store_outputs(out: cute.Tensor, bias: cute.Tensor | None, shared: cute.Tensor) -> None:
    """Adds the warps' sums in order."""
    outputs, _, warps = shared.shape
    cute.arch.sync_threads()
    for i in range(cute.arch.thread_idx()[0], out.shape[0] * outputs, 32 * warps):
        token, output = i // outputs, cute.arch.block_idx()[0] * outputs + i % outputs
        total = Float32(0)
        for warp in range_constexpr(warps):
            total += shared[i % outputs, token, warp]
        if output < out.shape[1]:
            if const_expr(bias is not None):
                total += bias[output].to(Float32)
            out[Int64(token), output] = total.to(out.element_type)
