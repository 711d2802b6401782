"""EASE's links in both forms: their values, their search, their storage and their cost."""

import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CPU, QUICK, build
from scipy.sparse import csr_array, eye_array

import recbole_debias
from recbole_debias.errors import InputError
from recbole_debias.kernels import inverse, neighbours
from recbole_debias.kernels.csr import Csr
from recbole_debias.model.parts import item_links, neighbourhoods
from recbole_debias.model.parts.item_links import DenseSolver, Format1Solver, SparseSolver, link_solver
from recbole_debias.storage import read_tensors
from recbole_debias.trainer import base as trainer_module
from recbole_debias.trainer.snapshot import Snapshot

pytestmark = pytest.mark.usefixtures("two_threads")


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


@pytest.mark.parametrize(("form", "block"), [(DenseSolver, 384), (DenseSolver, 13), (Format1Solver, 384)])
def test_dense_links_are_the_closed_form(monkeypatch, form, block):
    monkeypatch.setattr(inverse, "_MOST_ROWS_AT_ONCE", block)
    x = random_rows()
    solver = form(csr_array(x), 0.2, CPU)
    for reg in (3, 50):
        p = np.linalg.inv(gram_of(x, 0.2) + reg * np.eye(40))
        assert matrix_of(solver.solve(reg), 40) == pytest.approx(np.eye(40) - p / np.diag(p), abs=1e-5)


@pytest.mark.parametrize("floats_a_round", [2**25, 1000, 200])  # G is kept for three rounds, but not for 15.
def test_sparse_links_regress_each_item_on_its_nearest(monkeypatch, floats_a_round):
    monkeypatch.setattr(item_links, "_MOST_NEIGHBOURS", 12)
    monkeypatch.setattr(item_links, "_NEIGHBOURS_A_ROW", 2)
    monkeypatch.setattr(neighbourhoods, "_FLOATS_A_ROUND", floats_a_round)
    x = random_rows()
    gram, solver = gram_of(x, 0.2), SparseSolver(csr_array(x), 0.2, CPU)
    assert (len(solver._neighbourhoods._factors[1].starts) == 41) == (floats_a_round == 1000)
    for reg, links in zip((0, 20), solver.solve_each((0, 20)), strict=True):
        expected = np.zeros_like(gram)
        for item in range(40):
            closeness = gram[item] / np.sqrt(np.diag(gram) + item_links._SHRINKAGE)
            closeness[item] = 0
            near = np.argsort(-closeness)[: min(12, 2 * np.count_nonzero(x[:, item]), np.count_nonzero(closeness))]
            ridge = np.diag(reg + item_links._RIDGE_BY_COUNT * np.diag(gram)[near])
            expected[near, item] = np.linalg.solve(gram[np.ix_(near, near)] + ridge, gram[near, item])
        assert matrix_of(links, 40) == pytest.approx(expected, abs=1e-3)


def test_the_number_of_blocks_changes_no_link(monkeypatch):
    x = csr_array(random_rows())
    at_once = matrix_of(SparseSolver(x, 0.2, CPU).solve(5), 40)
    monkeypatch.setattr(neighbourhoods, "blocks_at_once", lambda: 7)
    monkeypatch.setattr(neighbourhoods, "_FLOATS_A_ROUND", 10_000)
    assert np.array_equal(matrix_of(SparseSolver(x, 0.2, CPU).solve(5), 40), at_once)


def test_equally_near_items_do_not_push_out_a_nearer_one():
    x = csr_array(np.array([[1, 1, 1, 1, 1, 1], [1, 0, 0, 0, 0, 1]], np.float32))
    nearest = neighbours.nearest_items(Csr.of(x.T.tocsr()), Csr.of(x), np.ones(6), np.full(6, 3), slice(0, 6))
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


def rows_with_a_crawler(items):
    rng = np.random.default_rng(0)
    users = np.concatenate([np.zeros(items, int), rng.integers(1, 500, 10_000)])
    return csr_array((np.ones(len(users)), (users, np.concatenate([np.arange(items), rng.integers(200, size=10_000)]))))


def test_a_crawler_costs_work_and_memory_in_proportion_to_its_rows():
    train = rows_with_a_crawler(50_000)
    link_solver(train[:, :6000], 0.2, CPU).solve(30)  # Compiling takes memory of its own.
    tracemalloc.start()
    solver = link_solver(train, 0.2, CPU)
    scores = solver.solve(30).scores(train[:2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    pairs_summed = (np.diff(solver._neighbourhoods._factors[1].starts) ** 2).sum()
    assert pairs_summed <= 1000 * train.nnz
    assert peak < 2000 * train.nnz
    assert scores.isfinite().all()
    assert scores[1].argmax() < 200


def test_a_list_that_runs_out_of_links_goes_on_by_popularity(clicks, monkeypatch):
    monkeypatch.setattr(item_links, "MOST_DENSE_ITEMS", 10)
    model = build("PopEASE", clicks)[0].model
    scores = model.score_users(model.choices, None)(torch.tensor([1]))[0].numpy()
    is_unlinked = np.abs(scores) < 1e-12
    popularity = np.maximum(model.rows.popularity, 1)[is_unlinked]
    assert len(set(popularity)) > 3
    assert (np.diff(popularity[np.argsort(scores[is_unlinked], kind="stable")]) >= 0).all()


def hill(reg, discount):
    """A judge whose scores peak at the given pair, with the ridge of real data. It lists what it was asked."""

    def judge(candidates):
        judge.asked += candidates
        steps = np.log10([choices["ease_reg"] / reg for choices in candidates])
        misses = np.array([choices["ease_discount"] for choices in candidates]) - discount - 0.2 * steps
        return list(np.exp(-0.1 * steps**2 - 5 * misses**2))

    judge.asked = []
    return judge


@pytest.mark.parametrize(("reg", "discount"), [(100, 0.5), (3, 0.1), (3000, 0.0), (300, 0.8), (30_000, 1.45)])
def test_the_search_reaches_as_far_as_the_data_wants(clicks, reg, discount):
    judge = hill(reg, discount)
    assert build("PopEASE", clicks)[0].model.links.choose(judge) == {"ease_reg": reg, "ease_discount": discount}
    assert reg != 100 or len(judge.asked) <= 25


def test_every_given_candidate_is_tried_and_no_other(clicks):
    regs, discounts = [5000, 7, 8, 9, 200], [0.9, 0, 0.11, 0.12, 0.13, 0.14, 0.47]
    judge = hill(100, 0.4)
    chosen = build("PopEASE", clicks, ease_reg=regs, ease_discount=discounts)[0].model.links.choose(judge)
    assert chosen == {"ease_reg": 200, "ease_discount": 0.47}
    asked = [(choices["ease_reg"], choices["ease_discount"]) for choices in judge.asked]
    assert sorted(asked) == sorted((reg, discount) for reg in regs for discount in discounts)


def test_the_discount_is_chosen_again_beside_the_model(clicks):
    def judge(candidates):
        """The more the model weighs, the less discount the prior needs."""
        a, k = (np.array([choices[name] for choices in candidates]) for name in ("ease_discount", "prior_weight"))
        return list(-((a - 0.6 + 0.1 * k) ** 2) - 0.05 * (k - 3) ** 2)

    prior = build("Vanilla", clicks, item_prior="ease", ease_reg=50)[0].model.links
    assert prior.choose_beside_model(judge, [8, 0.5, 1, 2, 3, 4]) == {
        "ease_reg": 50,
        "ease_discount": 0.3,
        "prior_weight": 3,
    }


@pytest.fixture
def solves(monkeypatch):
    """The form and λ of each solve."""
    done = []
    for form in (DenseSolver, SparseSolver):

        def solve(self, reg, original=form.solve):
            done.append((type(self), reg))
            return original(self, reg)

        monkeypatch.setattr(form, "solve", solve)
    return done


def link_names(tensors):
    return [name for name in tensors if "links/" in name]


WITH_LINKS = [("PopEASE", {}), ("Vanilla", {"item_prior": "ease", "epochs": 2})]


@pytest.mark.parametrize(("model", "settings"), WITH_LINKS)
@pytest.mark.parametrize(("form", "most_dense"), [(DenseSolver, 1000), (SparseSolver, 10)])
def test_a_run_stores_its_links_once(clicks, monkeypatch, solves, model, settings, form, most_dense):
    save_checkpoint, in_checkpoints = trainer_module.save_checkpoint, []

    def save_and_look(path, trainer):
        save_checkpoint(path, trainer)
        in_checkpoints.append(link_names(read_tensors(path)[0]))

    monkeypatch.setattr(trainer_module, "save_checkpoint", save_and_look)
    monkeypatch.setattr(item_links, "MOST_DENSE_ITEMS", most_dense)
    result = recbole_debias.run(model, clicks, **QUICK | settings)
    assert {solved_by for solved_by, _ in solves} == {form}
    assert len(set(solves)) == len(solves)
    assert in_checkpoints and not any(in_checkpoints)

    solves.clear()
    monkeypatch.setattr(item_links, "MOST_DENSE_ITEMS", 1010 - most_dense)  # The run's own form holds.
    assert recbole_debias.evaluate(result["output"]) == result["test_result"]
    assert solves == []


@pytest.mark.parametrize(("model", "settings"), WITH_LINKS)
def test_a_refit_model_stores_its_links_too(clicks, solves, model, settings):
    result = recbole_debias.run(model, clicks, **QUICK | settings | {"refit": True})
    solves.clear()
    assert len(recbole_debias.load(result["output"]).recommend(use="refit"))
    assert solves == []


@pytest.mark.parametrize(("model", "settings"), WITH_LINKS)
def test_a_run_of_format_1_is_dense_whatever_its_size(clicks, monkeypatch, solves, model, settings):
    result = recbole_debias.run(model, clicks, dial=False, **QUICK | settings)
    lists = recbole_debias.load(result["output"]).recommend()
    solves.clear()
    monkeypatch.setattr(item_links, "MOST_DENSE_ITEMS", 10)
    run = recbole_debias.load(result["output"])
    tensors, values = read_tensors(Path(result["output"], "measured.safetensors"))
    as_format_1 = Snapshot(
        {name: tensor for name, tensor in tensors.items() if name not in link_names(tensors)},
        {"choices": values["choices"]},
    )
    monkeypatch.setattr(run.folder, "load_model", lambda stage, model: as_format_1.put_into(model))
    pd.testing.assert_frame_equal(run.recommend(), lists)
    assert solves == [(Format1Solver, result["choices"]["ease_reg"])]


@pytest.mark.parametrize("form", [DenseSolver, SparseSolver])
def test_links_of_another_catalogue_are_refused(form):
    tensors = form(csr_array(random_rows()), 0.2, CPU).solve(5).tensors()
    with pytest.raises(ValueError):
        form.links_class.from_tensors(tensors, 39, CPU)


@pytest.mark.parametrize("most_dense", [1000, 10])
def test_threads_get_their_own_users_scores(clicks, monkeypatch, most_dense):
    monkeypatch.setattr(item_links, "MOST_DENSE_ITEMS", most_dense)
    model = build("PopEASE", clicks)[0].model
    score = model.score_users(model.choices, None)
    users = torch.tensor([1])
    first = score(users)
    assert not torch.equal(score(users.add_(1)), first)  # Nothing is remembered of the last block.

    blocks = [torch.tensor([user]) for user in range(1, 9)]
    expected = [score(block) for block in blocks]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            is_right = pool.map(lambda n: all(torch.equal(score(blocks[n]), expected[n]) for _ in range(100)), range(8))
            assert all(is_right)
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("value", ["often", -1, []])
def test_bad_candidates_are_refused(clicks, value):
    with pytest.raises(InputError, match="'ease_reg'"):
        build("PopEASE", clicks, ease_reg=value)
