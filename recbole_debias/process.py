"""What we set for a whole process, and so only in our own: the command's, and the workers of a Ray that we start.

A user's program keeps its own environment and warning filters. This module imports nothing heavy.
"""

import os
import warnings


def own_environment() -> dict[str, str]:
    """The environment variables of a process of ours. A value that the user has set is kept."""
    # By default torch's idle threads spin for long, which makes a run crawl once another job wants a core.
    return {"GOMP_SPINCOUNT": os.environ.get("GOMP_SPINCOUNT", "10000")}


def claim_process() -> None:
    """Treat this process as ours until it ends. Call it before importing torch, which reads its variables once."""
    os.environ.update(own_environment())
    # RecBole's graph models call deprecated torch functions, which no user of the command can change.
    warnings.filterwarnings("ignore", r".*is deprecated", module=r"recbole\.")
