"""Keeping freed memory for the next step.

glibc hands large freed blocks back to the system, which must clear their pages again at the next step. On large data
that takes nearly half of an epoch. Its settings could prevent it, but a program cannot get them back as they were. So
we make a large free gap inside the heap instead: glibc serves requests from such a gap first, and shrinks the heap only
from its end. The gap is address space alone, and takes memory only where it has been used.
"""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from recbole_debias.machine import free_memory

_BLOCK_BYTES = 30 * 2**20  # glibc never extends the heap for a block of over 32 MB.
_MOST_BYTES = 16 * 2**30
_SHARE_OF_FREE_MEMORY = 0.25

_gap_is_open = threading.Lock()


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Within it, freed memory is used again. At the end it goes back to the system, and no setting has changed.

    It does nothing within another such block, with another C library, or under `ulimit -v` or `ulimit -d`.
    """
    if not _can_open_gap() or not _gap_is_open.acquire(blocking=False):
        yield
        return
    end_of_gap = None
    try:
        end_of_gap = _open_gap()
        yield
    finally:
        del end_of_gap
        ctypes.CDLL(None).malloc_trim(0)
        _gap_is_open.release()


def _can_open_gap() -> bool:
    if platform.libc_ver()[0] != "glibc":
        return False
    import resource  # Windows lacks it.

    # These limits would count the whole gap as used.
    limits = (resource.RLIMIT_AS, resource.RLIMIT_DATA)
    return all(resource.getrlimit(limit)[0] == resource.RLIM_INFINITY for limit in limits)


def _open_gap() -> np.ndarray | None:
    """Extend the heap by many blocks, and free all but the last. The gap lasts as long as that block is kept."""
    gap_bytes = min(_SHARE_OF_FREE_MEMORY * free_memory(), _MOST_BYTES)
    blocks: list[np.ndarray] = []
    with suppress(MemoryError):  # A system that promises no more than it has gives a smaller gap.
        while len(blocks) * _BLOCK_BYTES < gap_bytes:
            # glibc takes a block of this size from the heap only once it has seen one freed.
            np.empty(_BLOCK_BYTES, np.uint8)
            blocks.append(np.empty(_BLOCK_BYTES, np.uint8))
    return blocks[-1] if blocks else None
