"""The operators in Triton. A kernel describes one block's tiles, and the compiler deals them out to threads.

A tensor that is None is a constant to Triton, so the code for it is left out.
"""
