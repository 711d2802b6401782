"""What a run builds when it is first needed, and then keeps for all later requests."""

import os
import threading
from collections.abc import Callable, Hashable

# One lock for all runs, since building a model seeds the generators of the whole process.
_BUILDING = threading.RLock()

if hasattr(os, "register_at_fork"):  # Windows has no fork.
    # A child could never take a lock that another thread held at the fork.
    os.register_at_fork(before=_BUILDING.acquire, after_in_parent=_BUILDING.release, after_in_child=_BUILDING.release)


class BuiltOnce[Value]:
    """Values by key. A service's first requests come together, and without a lock each would build its own."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Value] = {}

    def get(self, key: Hashable, build: Callable[[], Value]) -> Value:
        if key not in self._values:
            with _BUILDING:
                if key not in self._values:
                    self._values[key] = build()
        return self._values[key]
