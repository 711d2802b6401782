"""Visitors who were not signed in, whom an export files under one placeholder."""

import numpy as np
import pandas as pd

from recbole_debias.errors import InputError

_PLACEHOLDER = (
    r"(?i)[\s(<\[#_]*(?:n[/.]?a\.?|nan|nat|null|nil|none|\\n|undefined|unknown|missing|empty|blank|not[ _-]?set|"
    r"anon|(?:anonymous|guest|unknown|no)(?:[ _-]?(?:user|customer|visitor))?|visitor|logged[ _-]?out|"
    r"-+|\?+|-1(?:\.0)?|0{8}-[0-]+)[\s)>\]_]*"
)
_ZERO = r"0+(?:\.0)?"
_ZERO_STANDS_OUT = 5  # Numbering often starts at 0, so that id must have this many times the rows of any other.


def is_anonymous(users: pd.Categorical, choice: str) -> np.ndarray:
    """The rows to drop. With the choice `ask`, a placeholder that has more rows than any real user is refused."""
    counts = pd.Series(np.bincount(users.codes, minlength=len(users.categories)), users.categories)
    if choice == "ask":  # Only the busiest can stop the run, and there may be millions of ids to look at.
        counts = counts.nlargest(100)
    is_placeholder, is_zero = (np.array(counts.index.str.fullmatch(form), bool) for form in (_PLACEHOLDER, _ZERO))
    most_of_others = counts.to_numpy()[~is_placeholder & ~is_zero].max(initial=0)
    placeholders = counts[is_placeholder | (is_zero & (counts > _ZERO_STANDS_OUT * max(most_of_others, 1)))]
    if choice == "drop":
        return users.isin(placeholders.index)
    most_of_others = counts.drop(placeholders.index).to_numpy().max(initial=0)
    if choice == "ask" and len(placeholders) and placeholders.max() > most_of_others:
        raise InputError(
            f"The user '{placeholders.idxmax()}' has {placeholders.max():,} rows, and no ordinary user has over "
            f"{most_of_others:,}. That id looks like a placeholder for many anonymous visitors. Choose a reading:\n"
            "  --anonymous_users=drop  leaves out the rows of such ids\n"
            "  --anonymous_users=keep  takes it for one real user"
        )
    return np.zeros(len(users), bool)
