"""Programmatic dependent launch: from sm_90 on, a kernel starts while the one before it ends."""

import torch
import triton
import triton.language as tl
from triton.language.extra import cuda


def overlapping(tensor: torch.Tensor) -> dict[str, bool]:
    """The keywords for a kernel that calls `await_previous`."""
    can = tensor.is_cuda and torch.cuda.get_device_capability(tensor.device)[0] >= 9
    return {"OVERLAPS": can, "launch_pdl": can}


@triton.jit
def await_previous(OVERLAPS: tl.constexpr) -> None:
    if OVERLAPS:
        cuda.gdc_wait()
        cuda.gdc_launch_dependents()
