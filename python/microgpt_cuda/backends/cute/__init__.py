"""The operators in CuTe DSL, for sm_80 and later. A kernel describes one thread, as in CUDA C++.

A tensor is a pointer and a layout, which maps coordinates to offsets. All of a layout but its first size is
known when the kernel compiles, so a copy finds the widest loads that the strides and addresses allow.

`cute.arch.warp_idx` is a shuffle. A kernel hangs if only some of a warp's lanes call it.
"""
