"""Small generated data whose right answer is known."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def planted(users: int = 240, items: int = 120, groups: int = 6, each: int = 12, seed: int = 0) -> pd.DataFrame:
    """Each user clicks `each` items, all of their own group, and the low-numbered ones more often."""
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        own = np.arange(user % groups, items, groups)
        weight = 1 / np.sqrt(1 + np.arange(len(own)))
        rows += [(f"u{user}", f"i{item}") for item in rng.choice(own, each, replace=False, p=weight / weight.sum())]
    frame = pd.DataFrame(rows, columns=["user_id", "item_id"])
    return frame.assign(timestamp=1_600_000_000 + 86_400 * np.arange(len(frame)))


def walks(users: int = 200, items: int = 60, length: int = 8, seed: int = 0) -> pd.DataFrame:
    """Each user walks a ring of items from a random start, so the next item is always known."""
    starts = np.random.default_rng(seed).integers(items, size=users)
    rows = [
        (f"u{user}", f"i{(start + step) % items}", step) for user, start in enumerate(starts) for step in range(length)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


def write_parts(folder: str | os.PathLike[str], **parts: Any) -> str:
    """Write already split atomic files, each from a table or from pairs of a user and an item. Returns their folder."""
    folder = Path(folder)
    folder.mkdir(parents=True)
    kinds = {"rating": "float", "timestamp": "float", "item_id_list": "token_seq"}
    for name, frame in parts.items():
        frame = frame if isinstance(frame, pd.DataFrame) else pd.DataFrame(frame, columns=["user_id", "item_id"])
        typed = frame.rename(columns=lambda column: f"{column}:{kinds.get(column, 'token')}")
        typed.to_csv(folder / f"{folder.name}.{name}.inter", sep="\t", index=False)
    return str(folder)
