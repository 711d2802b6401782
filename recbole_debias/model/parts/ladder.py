"""Finding the best of a setting's values without trying them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

_NEGLIGIBLE_GAIN = 0.01  # As a share of the best score.


@dataclass(frozen=True)
class Ladder:
    """A setting's values in order. Those in `first` are always tried, and others when within `reach` of the best."""

    values: Sequence[float]
    first: Sequence[float]
    reach: int = 1

    @classmethod
    def trying_all(cls, values: Sequence[float]) -> Self:
        return cls(values, first=values, reach=len(values))

    def around(self, value: float) -> Self:
        """The same ladder, to be climbed from `value`."""
        place = self.values.index(value)
        near = self.values[max(0, place - self.reach) : place + self.reach + 1]
        return replace(self, first=[value, *near])

    def climb(self, scores_of: Callable[[list[float]], Sequence[float]]) -> tuple[float, float]:
        """The best value found, and its score. Of equal scores, the one that was tried first wins."""
        tried: dict[float, float] = {}
        wanted = self.first
        while untried := [value for value in dict.fromkeys(wanted) if value not in tried]:
            tried.update(zip(untried, scores_of(untried), strict=True))
            best = max(tried, key=tried.__getitem__)
            wanted = self.around(best).first
        return best, tried[best]

    def climb_one_by_one(self, score_of: Callable[[float], float]) -> float:
        """`climb` for values that are costly to try: larger before smaller, and only while there is much to gain.

        On a curve that bends downwards, one side of the best value can gain no more than the other side loses.
        """
        tried = {value: score_of(value) for value in dict.fromkeys(self.first)}
        while True:
            best = max(tried, key=tried.__getitem__)
            near = [value for value in self.around(best).first if value != best]
            untried = [value for value in near if value not in tried]
            losses = [tried[best] - tried[value] for value in near if value in tried]
            if not untried or any(loss <= _NEGLIGIBLE_GAIN * abs(tried[best]) for loss in losses):
                return best
            tried[max(untried)] = score_of(max(untried))
