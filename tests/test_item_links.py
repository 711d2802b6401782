"""EASE's links in both forms: their values, their search, their storage and their cost."""

import numpy as np
import pytest
import torch
from helpers import CPU
from scipy.sparse import csr_array, eye_array

from recbole_debias.kernels import neighbours
from recbole_debias.kernels.csr import Csr
from recbole_debias.model import item_links
from recbole_debias.model.item_links import DenseSolver, SparseSolver, link_solver


def random_rows(users=90, items=40, seed=0):
    """Positive weights, so that no two items are equally near. One user and two items have no row."""
    rng = np.random.default_rng(seed)
    x = (rng.random((users, items)) < rng.uniform(0.02, 0.4, items)) * rng.uniform(0.5, 1.5, (users, items))
    x[0] = x[:, 0] = x[:, 7] = 0
    return x.astype(np.float32)


def gram_of(x, exponent):
    scaled = x.astype(float) * np.maximum((x > 0).sum(1, keepdims=True), 1) ** -exponent
    return scaled.T @ scaled


def matrix_of(links, items):
    return links.scores(eye_array(items, format="csr")).numpy()


def test_dense_links_are_the_closed_form():
    x = random_rows()
    solver = DenseSolver(csr_array(x), 0.2, CPU)
    for reg in (3, 50):
        p = np.linalg.inv(gram_of(x, 0.2) + reg * np.eye(40))
        assert matrix_of(solver.solve(reg), 40) == pytest.approx(np.eye(40) - p / np.diag(p), abs=1e-5)


@pytest.mark.parametrize("floats_a_round", [2**25, 200])
def test_sparse_links_regress_each_item_on_its_nearest(monkeypatch, floats_a_round):
    monkeypatch.setattr(item_links, "_MOST_NEIGHBOURS", 12)
    monkeypatch.setattr(item_links, "_NEIGHBOURS_A_ROW", 2)
    monkeypatch.setattr(neighbours, "_FLOATS_A_ROUND", floats_a_round)
    x = random_rows()
    gram, solver = gram_of(x, 0.2), SparseSolver(csr_array(x), 0.2, CPU)
    for reg in (0, 20):
        expected = np.zeros_like(gram)
        for item in range(40):
            closeness = gram[item] / np.sqrt(np.diag(gram) + item_links._SHRINKAGE)
            closeness[item] = 0
            near = np.argsort(-closeness)[: min(12, 2 * np.count_nonzero(x[:, item]), np.count_nonzero(closeness))]
            ridge = np.diag(reg + item_links._RIDGE_BY_COUNT * np.diag(gram)[near])
            expected[near, item] = np.linalg.solve(gram[np.ix_(near, near)] + ridge, gram[near, item])
        assert matrix_of(solver.solve(reg), 40) == pytest.approx(expected, abs=1e-3)


def test_equally_near_items_do_not_push_out_a_nearer_one():
    x = csr_array(np.array([[1, 1, 1, 1, 1, 1], [1, 0, 0, 0, 0, 1]], np.float32))
    nearest = neighbours.nearest_items(Csr.of(x.T.tocsr()), Csr.of(x), np.ones(6), np.full(6, 3))
    assert nearest.toarray()[0].tolist() == [0, 1, 1, 0, 0, 2]


@pytest.mark.parametrize("form", [DenseSolver, SparseSolver])
def test_histories_may_have_any_weights(form):
    links = form(csr_array(random_rows()), 0.2, CPU).solve(5)
    histories = random_rows(seed=1).astype(float) * np.linspace(-1, 2, 40)
    expected = histories @ matrix_of(links, 40)
    links.scores(csr_array(histories)).zero_()
    scores = links.scores(csr_array(histories))
    assert scores.dtype == torch.float32
    assert scores.numpy() == pytest.approx(expected, abs=1e-5)


def test_items_that_share_no_user_have_no_links():
    links = link_solver(eye_array(20_000, format="csr"), 0.2, CPU).solve(1)
    assert not links.scores(eye_array(3, 20_000, format="csr")).any()
