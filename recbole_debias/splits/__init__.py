"""The splits that we ship, one a file, and what it takes to write another.

In an intervened split, popular items lose their advantage in the held-out parts.
"""

from recbole_debias.data.rows import Part
from recbole_debias.data.splitting import Likes, Split

__all__ = ["Likes", "Part", "Split"]
