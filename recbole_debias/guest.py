"""Giving a user's program back the state of its libraries, which a run must change while it lasts."""

import random
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def keeping_host_state() -> Iterator[None]:
    """At its end, put back torch's thread count, cuDNN's switches, and the generators of Python, NumPy and torch.

    A run sets the first, and RecBole's `init_seed` sets the rest. This also serves as a decorator.
    """
    import numpy as np
    import torch

    cudnn = torch.backends.cudnn
    threads, benchmark, deterministic = torch.get_num_threads(), cudnn.benchmark, cudnn.deterministic
    python_state, numpy_state = random.getstate(), np.random.get_state()
    # Asking for a GPU's generator would start CUDA in a program that has not used it.
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices=gpus):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        cudnn.benchmark, cudnn.deterministic = benchmark, deterministic
        torch.set_num_threads(threads)
