"""What sample users are called on a page. Reports get passed around, so their ids stay out unless asked for."""

from collections.abc import Sequence
from string import ascii_uppercase


def user_labels(ids: Sequence[str], show_ids: bool = False) -> list[str]:
    """`User A`, `User B` and so on, for up to 26 users. A label follows from the place alone, never from the id."""
    return [f"User {raw_id if show_ids else ascii_uppercase[place]}" for place, raw_id in enumerate(ids)]
