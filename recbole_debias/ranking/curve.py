"""The trade between accuracy and even exposure, measured on validation, and the point that a budget buys."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from recbole_debias.ranking.dial import Setting


@dataclass(frozen=True)
class Point:
    """One setting of the dial, and what it gives."""

    setting: Setting
    score: float  # On validation.
    cost: float  # Its loss against the most accurate setting plus one standard error, as a share of that one's score.
    gini: float  # Of the lists of a sample of all users, as is the next.
    top_share: float


@dataclass(frozen=True)
class Curve:
    """Settings of the dial, from the most accurate to the most even."""

    k: int  # The length of the lists that it was measured on.
    points: list[Point]  # The first is the most accurate.

    def within(self, budget: float) -> Point:
        """The point with the most even lists among those that cost no more than the budget. 0 spends nothing."""
        affordable = [point for point in self.points if point.cost <= budget] if budget else self.points[:1]
        return min(affordable, key=lambda point: point.gini)

    def as_plain(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        return cls(plain["k"], [Point(**point | {"setting": Setting(**point["setting"])}) for point in plain["points"]])


@dataclass(frozen=True)
class Curves:
    """What validation showed of the dial."""

    lists: Curve
    vectors: Curve | None = None  # Where the item prior ranks too: the curve of the inner product alone.

    def as_plain(self) -> dict[str, Any]:
        return {"lists": self.lists.as_plain(), "vectors": self.vectors and self.vectors.as_plain()}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        return cls(Curve.from_plain(plain["lists"]), plain["vectors"] and Curve.from_plain(plain["vectors"]))
