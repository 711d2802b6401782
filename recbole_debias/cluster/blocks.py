"""One map over blocks of work, which runs in this process or on a Ray cluster."""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import torch

from recbole_debias.cluster.ray_runtime import ray_session
from recbole_debias.errors import InputError
from recbole_debias.kernels.runtime import set_threads, threads

_BLOCKS_A_WORKER = 2  # In flight, so that a worker has its next block while the last one's result is fetched.

# It is no setting, so that no run, study or settings file can hold an address.
_address: ContextVar[str | None] = ContextVar("ray_address", default=None)


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Within it, this thread's `map_blocks` use the Ray cluster at `address`. Without one they stay in this process."""
    with ray_session(address) if address else nullcontext():
        token = _address.set(address)
        try:
            yield
        finally:
            _address.reset(token)


def blocks_at_once() -> int:
    """How many blocks `map_blocks` works on at a time. Work that may be cut anywhere should make at least so many."""
    return _most_in_flight() if _address.get() else 1


def map_blocks[Block, Result](work: Callable[[Block], Result], blocks: Iterable[Block]) -> Iterator[Result]:
    """`map(work, blocks)`, on the cluster if within `on_cluster`."""
    address = _address.get()
    return map_on_cluster(address, work, blocks) if address else map(work, blocks)


def map_on_cluster[Block, Result](
    address: str, work: Callable[[Block], Result], blocks: Iterable[Block]
) -> Iterator[Result]:
    """`map(work, blocks)` on the cluster at `address`: in order, and only a few blocks ahead of the reader.

    `work` is sent to each node once, where its NumPy arrays are shared and cannot be written to. Ray repeats the blocks
    of a lost node on the others, so a result must depend on nothing but its block. A worker computes on as many
    threads as this process does, because torch rounds differently on another number of them.
    """
    with ray_session(address):
        import ray

        # Within a list, a reference reaches the task as it is, and is not fetched for every block.
        task, stored = ray.remote(num_cpus=_cpus_of_a_worker())(_work_on), [ray.put(work)]
        in_flight: deque[Any] = deque()
        for block in blocks:
            in_flight.append(task.remote(stored, block, threads()))
            while len(in_flight) >= _most_in_flight():
                yield _result_of(in_flight.popleft())
        while in_flight:
            yield _result_of(in_flight.popleft())


def _cpus_of_nodes() -> list[int]:
    """Of the nodes that can take work. A cluster that grows on demand may have none yet."""
    import ray

    counts = (int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"])
    return [count for count in counts if count] or [1]


def _cpus_of_a_worker() -> int:
    """One for each thread, but so few that any node can take over a block."""
    return min(threads(), *_cpus_of_nodes())


def _most_in_flight() -> int:
    return _BLOCKS_A_WORKER * max(1, sum(_cpus_of_nodes()) // _cpus_of_a_worker())


def _result_of(reference: Any) -> Any:
    import ray

    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:  # The work's own error, as it would be raised in this process.
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise InputError(f"The Ray cluster could not finish the job: {error}") from None


def _work_on(stored: list[Any], block: Any, n_threads: int) -> Any:
    set_threads(n_threads)
    torch.set_num_threads(n_threads)  # Even on a node with fewer cores.
    return _fetched(stored[0])(block)


@functools.lru_cache(maxsize=1)
def _fetched(reference: Any) -> Any:
    """A worker keeps the latest work, and whatever that has built, for its next block."""
    import ray

    return ray.get(reference)
