"""A pack is the few consecutive elements that a thread moves at once."""

from cutlass import Boolean, Constexpr, Float32, Int32, cute


@cute.jit
def load_pack(row: cute.Tensor, index: Int32, pack: Constexpr, is_there: Boolean) -> cute.TensorSSA:
    """As floats, which are zeros if it is not there."""
    held = cute.make_rmem_tensor(pack, row.element_type)
    held.fill(0)
    if is_there:
        cute.autovec_copy(cute.local_tile(row, (pack,), (index,)), held)
    return held.load().to(Float32)


@cute.jit
def store_pack(row: cute.Tensor, index: Int32, values: cute.TensorSSA, is_there: Boolean) -> None:
    held = cute.make_rmem_tensor(values.shape, row.element_type)
    held.store(values.to(row.element_type))
    if is_there:
        cute.autovec_copy(held, cute.local_tile(row, (cute.size(held),), (index,)))


def total_of(values: cute.TensorSSA) -> Float32:
    return values.reduce(cute.ReductionOp.ADD, 0.0, 0)
