"""Tensors for the operators' tests, on the GPU if there is one."""

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TYPES = [torch.float32, torch.float16, torch.bfloat16]


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, device=DEVICE).to(dtype)


def poisoned(*shape, dtype=torch.float32):
    return torch.full(shape, torch.nan, device=DEVICE, dtype=dtype)


def ints(values, dtype=torch.int32):
    return torch.as_tensor(values, device=DEVICE).to(dtype)


def check(found, expected):
    """Within two roundings of the largest value, and the error of sums in float32."""
    bound = (2 * torch.finfo(found.dtype).eps + 1e-5) * expected.abs().max().item()
    torch.testing.assert_close(found.double(), expected, rtol=0, atol=bound)
