"""Visitors who were not signed in, whom an export files under one placeholder."""

import numpy as np
import pandas as pd

from recbole_debias.data.feedback.flags import ambiguous

_PLACEHOLDER = (
    r"(?i)[\s(<\[#_]*(?:n[/.]?a\.?|nan|nat|null|nil|none|\\n|undefined|unknown|missing|empty|blank|not[ _-]?set|"
    r"anon|(?:anonymous|guest|unknown|no)(?:[ _-]?(?:user|customer|visitor))?|visitor|logged[ _-]?out|"
    r"-+|\?+|-1(?:\.0)?|0{8}-[0-]+)[\s)>\]_]*"
)
_ZERO = r"0+(?:\.0)?"
_ZERO_STANDS_OUT = 5  # Numbering often starts at 0, so that id must have this many times the rows of any other.


def is_anonymous(users: pd.Categorical) -> np.ndarray:
    return users.isin(_placeholders(_rows_of_each(users)).index)


def refuse_anonymous(users: pd.Categorical) -> None:
    """Stop if a placeholder has more rows than any real user."""
    counts = _rows_of_each(users).nlargest(100)  # Only the busiest matter, and there may be millions of ids.
    placeholders = _placeholders(counts)
    most_of_others = counts.drop(placeholders.index).to_numpy().max(initial=0)
    if len(placeholders) and placeholders.max() > most_of_others:
        raise ambiguous(
            f"The user '{placeholders.idxmax()}' has {placeholders.max():,} rows, and no ordinary user has over "
            f"{most_of_others:,}. That id looks like a placeholder for many anonymous visitors.",
            {
                "--anonymous_users=drop": "leaves out the rows of such ids",
                "--anonymous_users=keep": "takes it for one real user",
            },
        )


def _rows_of_each(users: pd.Categorical) -> pd.Series:
    return pd.Series(np.bincount(users.codes, minlength=len(users.categories)), users.categories)


def _placeholders(counts: pd.Series) -> pd.Series:
    is_placeholder, is_zero = (np.array(counts.index.str.fullmatch(form), bool) for form in (_PLACEHOLDER, _ZERO))
    most_of_others = counts.to_numpy()[~is_placeholder & ~is_zero].max(initial=1)
    return counts[is_placeholder | (is_zero & (counts > _ZERO_STANDS_OUT * most_of_others))]
