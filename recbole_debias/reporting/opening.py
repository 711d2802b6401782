"""The three sentences and the picture that open a page, from counts alone. The lists may be anyone's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# The items from the most liked down. Each band ends at this percentage of them.
_BANDS = {"most liked 1% of the items": 1, "next 9%": 10, "next 40%": 50, "least liked half": 100}


class Bar(NamedTuple):
    """How the likes, or the slots of one set of lists, fall on the bands."""

    label: str
    shares: list[float]


@dataclass(frozen=True)
class Opening:
    """What the `opening` macro of `parts.html` shows."""

    sentences: list[str]
    bands: list[str]
    bars: list[Bar]  # The likes first, and then each set of lists.


def opening(
    likes: np.ndarray, slots: Mapping[str, np.ndarray], length: int, recalls: Mapping[str, float] | None = None
) -> Opening:
    """Say how concentrated some sets of lists are beside what users like, and how accurate they are.

    Args:
        likes: The number of likes of each real item, with no padding item.
        slots: For each set of lists by name, how many of its lists hold each of those items. The sentences are about
            the first set, and hold it against the others. Any further counts are of items that nobody likes.
        length: The length of the lists.
        recalls: The mean recall at that length, of the first set and of any others, which need not be in `slots`.
            Without it, the last sentence says that accuracy was not measured.
    """
    order = np.argsort(-likes, kind="stable")
    bands = np.split(order, [math.ceil(len(likes) * end / 100) for end in _BANDS.values()][:-1])

    def shares(counts: np.ndarray) -> list[float]:
        by_band = np.array([counts[band].sum() for band in bands])
        by_band[-1] += counts[len(likes) :].sum()
        return list(by_band / max(counts.sum(), 1))

    of_likes, of_slots = shares(likes), {name: shares(counts) for name, counts in slots.items()}
    given = _listing([f"{percent(bar[0])} of those from {name}" for name, bar in of_slots.items()])
    bestsellers = (
        f"The most liked 1% of the items ({len(bands[0]):,} of {len(likes):,}) get {percent(of_likes[0])} of the "
        f"likes, against {given.replace('of those', 'of the recommendations', 1)}."
    )
    return Opening(
        [bestsellers, _on_spread(slots, len(likes), len(bands[0])), _on_accuracy(next(iter(slots)), length, recalls)],
        list(_BANDS),
        [Bar("What users like", of_likes), *(Bar(f"Recommended by {name}", bar) for name, bar in of_slots.items())],
    )


def percent(share: float) -> str:
    """Whole numbers, but with a decimal where rounding would say much less, nothing or all."""
    if 0 < share < 0.0005:
        return "under 0.1%"
    if 0.9995 <= share < 1:
        return "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.995 <= share < 1 else f"{share:.0%}"


def _listing(phrases: Sequence[str]) -> str:
    *others, last = phrases
    return f"{', '.join(others)} and {last}" if others else last


def _on_spread(slots: Mapping[str, np.ndarray], n_items: int, n_top: int) -> str:
    """Lists can avoid the bestsellers and still give everyone the same few items."""

    def describe(counts: np.ndarray) -> tuple[str, str]:
        top_share = np.sort(counts)[-n_top:].sum() / max(counts.sum(), 1)
        return percent(np.count_nonzero(counts[:n_items]) / n_items), percent(top_share)

    (name, shown, top), *others = ((name, *describe(counts)) for name, counts in slots.items())
    sentence = f"{name} recommends {shown} of the items at all, and its own top 1% fill {top} of its lists"
    for name, shown, top in others:
        sentence += f"; for {name} those shares are {shown} and {top}"
    return f"{sentence}."


def _on_accuracy(subject: str, length: int, recalls: Mapping[str, float] | None) -> str:
    if not recalls:
        return "How accurate the lists are was not measured, as no later likes were given."
    own = recalls[subject]
    sentence = f"On average, a list of {length} from {subject} finds {own:.1%} of its user's held-out likes"
    # Bad news comes first.
    others = sorted((name for name in recalls if name != subject), key=lambda name: recalls[name] <= own)
    if others:
        gaps = [f"{gap(own, recalls[name])} the {recalls[name]:.1%} of {name}" for name in others]
        sentence += f", which is {_listing(gaps)}"
    return f"{sentence}."


def gap(own: float, other: float) -> str:
    """How one recall stands to another, such as `5% fewer than`."""
    if abs(own - other) <= 0.005 * other:
        return "about as many as"
    size = f"{abs(own / other - 1):.0%} " if other else ""
    return f"{size}more than" if own > other else f"{size}fewer than"
