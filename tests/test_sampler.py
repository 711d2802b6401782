import time

import numpy as np
import pytest
import torch
from helpers import CPU
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from recbole_debias.kernels.draw import draw, draw_torch
from recbole_debias.kernels.runtime import set_threads
from recbole_debias.kernels.unseen import UnseenWeights
from recbole_debias.sampler import build_sampler
from recbole_debias.settings.schema import NegativeSampling

COUNTS = np.array([0, 0, 2, 5, 9, 10, 14, 20, 30])  # By item; item 0 is padding.
both_forms = pytest.mark.parametrize("form", [draw, draw_torch])


def training_matrix():
    """User 1 has only item 5; other users make up the counts."""
    dense = np.zeros((40, len(COUNTS)), np.float32)
    dense[1, 5] = 1
    for item, count in enumerate(COUNTS):
        dense[2 : 2 + count - (item == 5), item] = 1
    return csr_array(dense)


def sampler_of(train, args):
    defaults = {"sample_num": 1, "alpha": 1.0, "margin": 4, "margin_share": 1.0, "pool": 1}
    return build_sampler(train, NegativeSampling(**defaults | args, dynamic=False, candidate_num=0))


def shares(form, scale=1.0, **args):
    """How often each item is a negative for user 1's positive, whose count is 10."""
    train = training_matrix()
    sampler = sampler_of(train, args)
    first_row = csr_array(train.toarray() * (np.arange(40) == 1)[:, None])
    return (
        np.bincount(form(sampler.sampling_table(scale), first_row, train, 40_000, 0, CPU).numpy()[0], minlength=9)
        / 40_000
    )


@both_forms
@pytest.mark.parametrize(
    ("args", "weights"),
    [
        ({"distribution": "uniform"}, [0, 1, 1, 1, 1, 0, 1, 1, 1]),
        ({"distribution": "popularity"}, [0, 1, 2, 5, 9, 0, 14, 20, 30]),
        ({"distribution": "popularity", "alpha": 0.5}, np.sqrt([0, 1, 2, 5, 9, 0, 14, 20, 30])),
        ({"distribution": "margin"}, [0, 1, 2, 5, 0, 0, 0, 20, 30]),
        ({"distribution": "margin", "scale": 0.5}, [0, 1, 2, 5, 0, 0, 14, 20, 30]),
        ({"distribution": "margin", "margin_share": 0.2}, [0, 1, 2, 5, 0, 0, 14, 20, 30]),
        # 40 and 20 leave nothing, 10 leaves one item, and 5 leaves four.
        ({"distribution": "margin", "margin": 40, "margin_share": 9, "pool": 3}, [0, 1, 2, 0, 0, 0, 0, 20, 30]),
        ({"distribution": "margin", "pool": 99}, [0, 1, 2, 5, 9, 0, 14, 20, 30]),
        ({"distribution": "pnsm", "alpha": 0, "margin": 3}, [0, 3, 3, 0, 0, 0, 2, 2, 2]),
        ({"distribution": "pnsm", "alpha": 0, "margin": 3, "pool": 3}, [0, 0, 0, 0, 0, 0, 1, 1, 1]),
        ({"distribution": "pnsm", "alpha": 0, "margin": 15, "pool": 9}, [0, 1, 1, 0, 0, 0, 0, 0, 0]),
    ],
)
def test_distribution(form, args, weights):
    expected, seen = np.array(weights) / np.sum(weights), shares(form, **args)
    assert ((seen > 0) == (expected > 0)).all()
    assert seen == pytest.approx(expected, abs=0.01)


@both_forms
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 999), st.floats(0.05, 1), st.sampled_from(["uniform", "popularity", "margin", "pnsm"]))
def test_never_a_seen_item_or_padding(form, seed, density, distribution):
    dense = np.random.default_rng(seed).random((12, 9)) < density
    dense[0], dense[:, 0], dense[1, 1] = False, False, True
    train = csr_array(dense.astype(np.float32))
    args = {"distribution": distribution, "alpha": 2.0, "margin": 2, "margin_share": 1.0, "pool": 2}
    negatives = form(sampler_of(train, args).sampling_table(1.0), train, train, 6, seed, CPU).numpy()
    users = train.nonzero()[0]
    assert not dense[users[:, None], negatives].any()
    assert ((negatives == 0) == dense[users, 1:].all(1, keepdims=True)).all()


@both_forms
@pytest.mark.parametrize(
    ("args", "weights"),
    [
        ({"distribution": "uniform"}, [0, 1, 1, 1, 1, 0, 1, 1, 1]),
        ({"distribution": "popularity"}, [0, 1, 2, 5, 9, 0, 14, 20, 30]),
        ({"distribution": "margin"}, [0, 1, 2, 5, 0, 0, 0, 20, 30]),
    ],
)
def test_the_exact_draw_has_the_same_distribution(monkeypatch, form, args, weights):
    monkeypatch.setattr("recbole_debias.kernels.draw._draw", lambda *arguments: None)
    monkeypatch.setattr("recbole_debias.kernels.draw.TRIES", 0)
    expected, seen = np.array(weights) / np.sum(weights), shares(form, **args)
    assert ((seen > 0) == (expected > 0)).all()
    assert seen == pytest.approx(expected, abs=0.01)


def test_the_exact_draw_enters_the_gap_only_if_nothing_else_is_unseen():
    unseen = UnseenWeights(np.arange(7.0), seen=np.array([0, 1, 4]))
    spots = np.array([0, 0.3, 0.4, 0.7, 0.99])

    def places(gap_start, gap_end):
        return unseen.draw_outside(np.full(5, gap_start), np.full(5, gap_end), spots).tolist()

    assert places(0, 0) == places(1, 6) == [2, 2, 3, 5, 5]
    assert places(3, 5) == [2, 2, 2, 5, 5]
    assert places(3, 6) == [2] * 5
    assert places(0, 4) == [5] * 5


@both_forms
@pytest.mark.parametrize("unseen", [[], [7], [7, 50_000, 100_000]], ids=str)
def test_a_user_with_nearly_every_item_costs_no_more_than_their_rows(form, unseen):
    dense = np.ones((1, 100_001), np.float32)
    dense[0, [0, *unseen]] = 0
    train = csr_array(dense)
    table = sampler_of(train, {"distribution": "uniform", "margin": 0}).sampling_table(1.0)
    set_threads(1)
    shares(form, distribution="uniform")  # Compiling is not timed.
    started = time.thread_time()
    negatives = form(table, train, train, 1, 0, CPU).numpy()
    assert time.thread_time() - started < 3  # A pass over the items for each row takes ten times that.
    assert set(negatives.ravel()) == set(unseen or [0])


def test_threads_do_not_change_the_draw():
    sampler = sampler_of(training_matrix(), {"distribution": "popularity", "alpha": 1.0, "margin": 0})
    drawn = []
    for threads in (1, 2):
        set_threads(threads)
        torch.manual_seed(0)
        drawn.append(sampler.sample(5, 1.0, CPU))
    assert torch.equal(*drawn)
    assert not torch.equal(drawn[0], sampler.sample(5, 1.0, CPU))


@pytest.mark.parametrize(("lone_items", "expected"), [(5, 0), (80, 80 / 140)])
def test_one_row_items_are_each_others_negatives_where_they_abound(lone_items, expected):
    """Ten users share six items, and each lone item has a user of its own."""
    dense = np.zeros((10 + lone_items, 7 + lone_items), np.float32)
    dense[:10, 1:7], dense[10:, 7:] = 1, np.eye(lone_items)
    torch.manual_seed(0)
    negatives = sampler_of(csr_array(dense), {"distribution": "margin", "margin_share": 0.1}).sample(200, 1.0, CPU)
    assert (negatives[60:] >= 7).float().mean() == pytest.approx(expected, abs=0.02)
