"""Harder negatives from within a batch, and when the recipe asks for them."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CPU, EMBEDDING, build, trained
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array

from recbole_debias.model.batch import Batch
from recbole_debias.model.parts.hard_negatives import HardNegatives, usual_hardness


def towns(users=1500, items=4000, each=12):
    """A sparse catalogue: items lie on a ring, and each user likes some near a home of their own."""
    rng = np.random.default_rng(0)
    item = (rng.integers(items, size=(users, 1)) + rng.normal(0, 8, (users, each)).round().astype(int)) % items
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


@pytest.mark.parametrize(("items", "hardness"), [(240, 1), (2400, 10), (24_000, 32)])
def test_hardness_grows_with_the_catalogue(items, hardness):
    """Each user has ten likes, and all items are as popular as each other."""
    entries = np.arange(48_000 + 1)
    train = csr_array((np.ones(48_000), (entries[:-1] // 10, entries[:-1] % items)))
    assert usual_hardness(train) == pytest.approx(hardness, abs=1)


def test_dense_data_and_dynamic_sampling_keep_their_own_negatives(clicks):
    assert build("DTDN", clicks)[0].model.hard_negatives is None
    dynamic = {"dynamic": True, "candidate_num": 2}
    assert build("Vanilla", towns(), train_neg_sample_args=dynamic)[0].model.hard_negatives is None


@pytest.mark.parametrize("model", EMBEDDING)
def test_every_method_takes_harder_negatives(clicks, model):
    trainer, _ = trained(model, clicks, epochs=1, hardness=8, embedding_size=8, steps_per_epoch=4)
    assert np.isfinite(list(trainer.history[0]["losses"].values())).all()


def test_on_a_sparse_catalogue_the_default_loss_is_that_of_harder_negatives():
    def first_loss(**settings):
        trainer, train, _, _ = build("Vanilla", towns(), init_scale=0.3, steps_per_epoch=4, **settings)
        return trainer.model.calculate_loss(next(iter(train))).item()

    assert first_loss() > 1.5 * first_loss(hardness=1)
