"""Keeping freed memory for the next step.

glibc maps each block of over 32 MB anew, and clearing those pages takes a quarter of a step on large data.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

from recbole_debias.process import is_own_process

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # From malloc.h.
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
# Any setting ends glibc's own adjusting of the thresholds, so these are the values at which that would end.
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 2**25, _TRIM_THRESHOLD: 2**26}

_is_keeping = False


@contextmanager
def reusing_memory() -> Iterator[None]:
    """What was kept goes back to the system at the end."""
    global _is_keeping
    if _is_keeping or not is_own_process() or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc, _is_keeping = ctypes.CDLL(None), True
    for setting in _KEEPING.items():
        libc.mallopt(*setting)
    try:
        yield
    finally:
        for setting in _USUAL.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)
        _is_keeping = False
