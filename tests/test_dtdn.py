"""DTDN's losses against cases worked by hand, and its switches."""

import math

import pytest
import torch
from helpers import same_weights, trained
from recbole.data.interaction import Interaction
from worked import l, scores, tiny

# (real, interference) vectors. Items a, b, c, d have training counts 1, 2, 4, 8; d alone is the head.
USERS = [[[1, 0], [0, 2]], [[0, 1], [0, 1]]]
ITEMS = [[[2, 0], [1, 0]], [[1, 0], [0, 1]], [[0, 3], [0, 0.5]], [[-1, 0], [0, 2]]]
SETTINGS = {
    "alpha": 0.5,
    "beta": 0.4,
    "contrast_weight": 0.1,
    "sign_weight": 2,
    "selector_shift": 2,
    "contrast_temperature": 0.2,
}
# User 1 clicks b against a and d; user 2 clicks c against a and d.
BATCH = Interaction(
    {"user_id": torch.tensor([1, 2]), "item_id": torch.tensor([2, 3]), "neg_item_id": torch.tensor([[1, 4], [1, 4]])}
)
REAL = [[-1, 2], [3, 3]]
INTERFERENCE = [[2, -2], [0.5, -1.5]]


def dtdn(**settings):
    return tiny("DTDN", USERS, ITEMS, **SETTINGS | settings)


def term(name, **settings):
    return dtdn(**settings).loss_terms(BATCH)[name].item()


def against_all(*margins):
    return math.log(1 + sum(math.exp(-margin) for margin in margins))


def test_margins():
    model = dtdn()
    assert model.margins(model.batch(BATCH, model.item_ids(BATCH))).mT.tolist() == [REAL, INTERFERENCE]


def test_recommendation_loss():
    first, second = 1 / (1 + math.exp(-2.5)), 1 / (1 + math.exp(-5))
    assert term("recommendation") == pytest.approx(
        (first * against_all(1, 0) + second * against_all(3.5, 1.5)) / (first + second)
    )
    assert term("recommendation", use_selector=False) == pytest.approx((l(1) + l(0) + l(3.5) + l(1.5)) / 4)


def test_disentangling_loss():
    real = (against_all(-1, 2) + against_all(3, 3)) / 2
    interference = (l(2) + l(2) + l(0.5) + l(1.5)) / 4  # a is less popular than either positive, and d is more.
    assert term("disentangling") == pytest.approx(0.5 * (real + 2 * interference))


def test_contrast_loss():
    def mean_over(*cosines):
        return sum(math.log1p(sum(math.exp((c - 1) / 0.2) for c in row)) for row in cosines) / len(cosines)

    users, items = mean_over([0, 0], [1, 1]), mean_over([1, 0, 0, 0], [1, 0, 0, 0], [0, 1, 1, 1], [-1, 0, 0, 0])
    assert term("contrast") == pytest.approx(0.5 * 0.1 * (users + items))


def test_transfer_loss_moves_the_tail_only():
    model = dtdn()
    loss = model.loss_terms(BATCH)["transfer"]
    assert loss.item() == pytest.approx(0.4 * ((-1 - 2 / 3) ** 2 + (0 - 1 / 3) ** 2) / 2)
    loss.backward()
    assert model.backbone.table.grad.to_dense()[10:].any(1).tolist() == [True, True, True, False]


def test_ranking():
    assert scores(dtdn()) == [2, 3, 1, 3]
    assert scores(dtdn(interference_weight=0)) == [2, 1, 0, -1]
    assert scores(dtdn(scalars="all")) == [3, 2, 0.5, 1]


def test_a_scalar_for_the_negative_alone():
    model = dtdn(scalars="j")
    assert model.margins(model.batch(BATCH, model.item_ids(BATCH)))[1, :, 0].tolist() == [2 - 1, 2 - 2]


@pytest.mark.parametrize("backbone", ["MF", "LightGCN"])
@pytest.mark.parametrize(
    "switch",
    [
        {"use_sampler": False},
        {"use_disentangling": False},
        {"use_transfer": False},
        {"use_selector": False},
        {"contrast_weight": 0},
    ],
    ids=str,
)
def test_each_switch_changes_training(clicks, backbone, switch):
    full, without = (
        trained("DTDN", clicks, epochs=1, backbone=backbone, **settings)[0].model for settings in ({}, switch)
    )
    assert not same_weights(full, without)
