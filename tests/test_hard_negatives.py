"""Harder negatives from within a batch, and when the recipe asks for them."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CPU, EMBEDDING, build, rows_of, trained
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array

from recbole_debias.model.batch import Batch
from recbole_debias.model.parts.hard_negatives import HardNegatives
from recbole_debias.model.parts.hardness import usual_hardness


def towns(users=4000, items=6000, each=8):
    """A sparse catalogue: items lie on a ring, and each user likes some near a home of their own."""
    rng = np.random.default_rng(0)
    item = (rng.integers(items, size=(users, 1)) + rng.normal(0, 2, (users, each)).round().astype(int)) % items
    return pd.DataFrame({"user_id": np.repeat(np.arange(users), each), "item_id": item.ravel()})


def test_each_row_keeps_the_hardest_shared_draw_that_its_user_has_not_liked():
    """Users 1 to 3 point along +1, -1 and +1, and item i is at i. They drew items 2, 3 and 4; user 3 has liked 4."""
    train = csr_array((np.ones(4), ([1, 2, 3, 3], [1, 1, 1, 4])), shape=(4, 6))
    vectors = torch.tensor([1.0, -1, 1, 1, 2, 3, 4, 5])[:, None, None]
    nodes = torch.tensor([1, 2, 3, 5, 6, 7, 8, 9])
    item_ids = torch.tensor([[1, 1, 1], [4, 3, 2], [5, 5, 5]])  # The last row is a method's own.
    batch = Batch(Interaction({}), nodes, vectors, torch.arange(3), item_ids + 2, item_ids)
    harder = HardNegatives(train, count=1, hardness=3, device=CPU).harden(batch)
    assert harder.item_ids.tolist() == [[1, 1, 1], [4, 2, 2], [5, 5, 5]]
    assert harder.items.tolist() == (harder.item_ids + 2).tolist()


def test_only_narrow_taste_asks_for_hardness(clicks):
    """In the second table the same users and items are dealt into two broad tastes, so no draw is clearly wrong."""
    narrow = towns()
    broad = narrow.assign(item_id=np.random.default_rng(1).integers(3000, size=len(narrow)) * 2 + narrow["user_id"] % 2)
    assert [usual_hardness(rows_of(data).train) for data in (narrow, broad, clicks)] == [32, 1, 1]


@pytest.mark.parametrize("model", EMBEDDING)
def test_every_method_takes_harder_negatives(clicks, model):
    trainer, _ = trained(model, clicks, epochs=1, hardness=8, embedding_size=8, steps_per_epoch=4)
    assert np.isfinite(list(trainer.history[0]["losses"].values())).all()


def test_on_a_sparse_catalogue_the_default_loss_is_that_of_harder_negatives():
    def first_loss(**settings):
        trainer, train, _, _ = build("Vanilla", towns(), init_scale=0.3, steps_per_epoch=4, **settings)
        return trainer.model.calculate_loss(next(iter(train))).item()

    assert first_loss() > 1.5 * first_loss(hardness=1)
    dynamic = {"train_neg_sample_args": {"dynamic": True, "candidate_num": 2}}
    assert first_loss(**dynamic) == first_loss(**dynamic, hardness=1), "dynamic sampling is left as it is"
