"""What an embedding method's `losses` gets."""

from collections.abc import Sequence
from dataclasses import dataclass

from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_debias.kernels.gather_dot import gather_dot


@dataclass
class Batch:
    """B training rows with M negatives each: the vectors of their distinct users and items, and each row's places.

    Attributes:
        interaction: The columns that the loader gave.
        nodes: The distinct users' ids, then the distinct items' ids plus the number of users.
        vectors: The vectors of those nodes, `[nodes, causes, d]`.
        users: Each row's user as a place in `vectors`, `[B]`.
        items: The positives and then the negatives as places in `vectors`, `[1 + M, B]`.
        item_ids: The ids of the same items, `[1 + M, B]`.
        views: Other forms of `vectors`, for a method that contrasts them.
    """

    interaction: Interaction
    nodes: Tensor
    vectors: Tensor
    users: Tensor
    items: Tensor
    item_ids: Tensor
    views: Sequence[Tensor] = ()

    @property
    def n_users(self) -> int:
        """The number of distinct users. They come first in `nodes` and `vectors`."""
        return int(self.users.max()) + 1

    def scores(self) -> Tensor:
        """Each cause's inner product of a row's user with its positive and its negatives, `[causes, 1 + M, B]`."""
        return gather_dot(self.vectors, self.users, self.items)

    def margins(self) -> Tensor:
        """The positive's score less each negative's, `[causes, M, B]`."""
        return gather_dot(self.vectors, self.users, self.items, margins=True)
