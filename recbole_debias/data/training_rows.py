"""The rows that a model may learn from, cut off from all that is held out."""

import numpy as np

from recbole_debias.data.rows import Part, Rows, decayed_counts


def training_part(rows: Rows) -> Rows:
    """A copy of the training rows alone. Split by time, it does not tell what became of a pair in the later parts."""
    return rows.as_known_after(Part.TRAIN).only(rows.part == Part.TRAIN)


class TrainingRows:
    """All that a model knows of the data. It keeps no reference to the `Rows` that it was made from.

    Attributes:
        shape: The numbers of users and of items. Id 0 of each is padding.
        train: The users × items matrix of training likes. A batch's `ROW` is a place among its entries.
        popularity: Each item's training count.
        activity: Each user's training count.
        approval: How much better each item was rated than its raters' other items; all 0 without dislikes.
        ages: For each entry of `train`, how long before the newest one it was last liked; `None` without times.
        is_by_time: Whether all that is held out is later than these rows.
        barred: To add to scores: -inf for an item that may not be ranked, and 0 for all others.
    """

    def __init__(self, rows: Rows, with_table: bool) -> None:
        self.shape = rows.shape
        self.train = rows.train
        self.popularity = rows.popularity
        self.activity = rows.activity
        self.barred = rows.barred
        self.approval = rows.approval.copy()  # A view would keep that of the later parts.
        self.ages = rows.ages
        self.is_by_time = rows.is_by_time
        self._table = training_part(rows) if with_table else None

    def recent_popularity(self, half_life: float) -> np.ndarray:
        """Each item's training count, with a like worth half as much for every `half_life` of its age."""
        return decayed_counts(self.train, self.ages, half_life)

    @property
    def table(self) -> Rows:
        """The training part with its dislikes, times, ratings and marks. Its likes are in the order of `train`.

        It is a copy, and a large one, so it is made only for a model whose class sets `needs_table`.
        """
        if self._table is None:
            raise AttributeError("Set `needs_table = True` in the model's class to read `rows.table`.")
        return self._table
