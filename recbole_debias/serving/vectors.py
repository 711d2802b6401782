"""A ranking as the inner product of a user's vector and an item's."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from recbole_debias.adapter.stock_ranker import ranker_of
from recbole_debias.calibration.stage import dial_for
from recbole_debias.config import Config
from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.rows import Rows
from recbole_debias.errors import InputError
from recbole_debias.evaluator.accuracy import Accuracy
from recbole_debias.evaluator.lists import rank
from recbole_debias.evaluator.scorers import scorer_of
from recbole_debias.model.ranker import Choices
from recbole_debias.ranking.dial import Dial
from recbole_debias.ranking.final_scores import as_served
from recbole_debias.storage import atomic

EXPORT_VERSION = 1
_COST_USERS = 8192


class Vectors(NamedTuple):
    """`users[n] @ items.T` ranks the items for `user_ids[n]`."""

    user_ids: list[str]
    users: np.ndarray
    item_ids: list[str]
    items: np.ndarray


def _inner_product(model: Any, config: Config, rows: Rows) -> tuple[Choices, Dial | None]:
    """The model's best ranking that is an inner product. The item prior is none, so it is left out."""
    ranker = ranker_of(model, config, rows)
    alone = ranker.without_prior()
    if not ranker.is_inner_product(ranker.choices if alone is None else alone):
        raise InputError(ranker.why_no_vectors(config.model))
    if alone is None:
        return ranker.choices, ranker.dial
    return alone, ranker.dial and dial_for(model, config, rows, ranker.dial_curves.vectors, alone)


def vectors_of(model: Any, config: Config, rows: Rows) -> Vectors:
    """The dial is one more coordinate: 1 for a user, and its offset for an item."""
    choices, dial = _inner_product(model, config, rows)
    users, items = (factor.cpu().numpy() for factor in model.ranking_factors(choices))
    if dial:
        users = np.pad(users, ((0, 0), (0, 1)), constant_values=1)
        items = np.column_stack([items, dial.offsets.cpu().numpy()])
    trained, listed = np.flatnonzero(rows.activity), 1 + np.flatnonzero(rows.barred[1:] == 0)
    user_ids, item_ids = [rows.user_ids[user] for user in trained], [rows.item_ids[item] for item in listed]
    return Vectors(user_ids, users[trained], item_ids, items[listed])


def cost_of_leaving_out_the_prior(measured: Any, test: HeldOut) -> str:
    """Two sentences with the test accuracy of the vectors and of the lists."""
    config, rows, accuracy = test.config, test.training, Accuracy.standing_for(test.config.typed.valid_metric)
    choices, dial = _inner_product(measured, config, rows)
    scorers = [scorer_of(measured, config, rows), as_served(measured.scorer(choices), config, rows, dial)]
    with_prior, without = (
        accuracy.by_query(lists.items, lists.targets).mean() for lists in rank(scorers, test, accuracy.k, _COST_USERS)
    )
    return (
        f"The vectors leave out the item prior, which is no inner product. They have a test {accuracy.key} of "
        f"{without:.4f}, where the lists of recommend have {with_prior:.4f}."
    )


def write_vectors(vectors: Vectors, rows: Rows, paths: Sequence[Path]) -> None:
    """The users' Parquet file and the items', both or neither."""
    titles = {}
    if rows.titles:
        title_of = dict(zip(rows.item_ids, rows.titles, strict=True))
        titles["title"] = [title_of[item] for item in vectors.item_ids]
    sides = [
        ({"user_id": vectors.user_ids}, vectors.users),
        ({"item_id": vectors.item_ids} | titles, vectors.items),
    ]
    with ExitStack() as all_or_none:
        for path, (columns, matrix) in zip(paths, sides, strict=True):
            vector = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
            table = pa.table(columns | {"vector": vector}, metadata={"format_version": str(EXPORT_VERSION)})
            pyarrow.parquet.write_table(table, all_or_none.enter_context(atomic(path)), use_dictionary=False)
