"""A few users, with what they like and the lists that they get."""

from typing import NamedTuple

import numpy as np

from recbole_debias.data.rows import Rows
from recbole_debias.evaluator.lists import Lists
from recbole_debias.reporting.labels import user_labels

_USERS, _LENGTH = 3, 10


class Item(NamedTuple):
    """A line of the `item_list` macro."""

    title: str
    likes: int
    is_hit: bool = False


class SampleUser(NamedTuple):
    """A user of the test part. `rows` are those that the tested model was trained on."""

    label: str
    user: int
    rows: Rows

    @property
    def likes(self) -> int:
        return int(self.rows.activity[self.user])

    def history(self) -> list[Item]:
        """Some of the user's training likes: the latest, where there are times."""
        train, ages = self.rows.train, self.rows.ages
        places = np.arange(train.indptr[self.user], train.indptr[self.user + 1])
        if ages is not None:
            places = places[np.argsort(ages[places], kind="stable")]
        return [self._item(item) for item in train.indices[places[:_LENGTH]]]

    def top_of(self, lists: Lists, k: int) -> list[Item]:
        """The start of the user's list. A sequential model may have made several, and this is the first."""
        queries = np.flatnonzero(lists.users == self.user)
        if not len(queries):
            return []
        liked = lists.targets[queries[:1]].indices
        return [self._item(item, item in liked) for item in lists.items[queries[0], : min(k, _LENGTH)] if item]

    def _item(self, item: int, is_hit: bool = False) -> Item:
        rows = self.rows
        title = (rows.titles and rows.titles[item]) or f"Item {rows.item_ids[item]}"
        return Item(title, int(rows.popularity[item]), is_hit)


def sample_users(rows: Rows, lists: Lists, show_ids: bool) -> list[SampleUser]:
    """Users drawn without looking at how well they are served."""
    users = np.unique(lists.users)
    drawn = np.random.default_rng(0).choice(users, min(_USERS, len(users)), replace=False)
    labels = user_labels([rows.user_ids[user] for user in drawn], show_ids)
    return [SampleUser(label, user, rows) for label, user in zip(labels, drawn, strict=True)]
