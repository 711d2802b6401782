"""Made-up clicks of any size."""

from pathlib import Path

import numpy as np
import pandas as pd

_TASTES = 50


def write_clicks(path: Path, rows: int) -> Path:
    """20 rows a user, and a fifth as many items as users. Popularity has a long tail; most clicks follow a taste."""
    if not path.exists():
        rng, weights = np.random.default_rng(0), 1 / (10 + np.arange(rows // 100)) ** 0.9
        user, item = rng.integers(rows // 20, size=rows), rng.choice(len(weights), rows, p=weights / weights.sum())
        item = np.where(rng.random(rows) < 0.7, item - item % _TASTES + user % _TASTES, item)
        time = rng.integers(10**9, 2 * 10**9, rows)
        pd.DataFrame({"user": user, "item": item, "timestamp": time}).to_csv(path, index=False)
    return path
