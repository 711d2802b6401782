"""What we set for a whole process, and so only in our own: the command's, and the workers of a Ray that we start.

In a user's program nothing here is called, because none of it can be undone. This module imports nothing heavy.
"""

import os

_OWN_PROCESS = "RECBOLE_DEBIAS_OWN_PROCESS"


def own_environment() -> dict[str, str]:
    """The environment variables of a process of ours. A value that the user has set is kept."""
    variables = {
        _OWN_PROCESS: "1",
        "GOMP_SPINCOUNT": "10000",  # Long spinning makes a run crawl once another job wants a core.
    }
    if os.path.isdir("/sys/kernel/mm/transparent_hugepage"):
        variables["THP_MEM_ALLOC_ENABLE"] = "1"  # Large tensors on huge pages: far fewer faults and TLB misses.
    return {name: os.environ.get(name, value) for name, value in variables.items()}


def claim_process() -> None:
    """Treat this process as ours until it ends. Call it before importing torch, which reads its variables once."""
    os.environ.update(own_environment())


def is_own_process() -> bool:
    """Whether settings that cannot be undone may be changed in this process."""
    return os.environ.get(_OWN_PROCESS) == "1"
