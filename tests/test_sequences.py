"""What the sequential models share, and DCRec's two controls."""

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from helpers import QUICK, SEQUENTIAL, build, planted, same_weights, shop, trained, walks
from torch.testing import assert_close

import recbole_debias
from recbole_debias.config import Config
from recbole_debias.kernels.attention import attend, attend_torch
from recbole_debias.kernels.exponentials import exponentials
from recbole_debias.model.parts.losses import catalogue_loss
from recbole_debias.model.parts.sequence_encoder import is_prefix_of_next
from recbole_debias.model.parts.spectral_start import spectral_vectors
from recbole_debias.trainer.upgrading import upgraded_settings

SMALL = {"hidden_size": 16, "inner_size": 16, "steps_per_epoch": 10}


def timelines_of(*users):
    """Each user's items are letters, followed by two that validation and test take."""
    rows = [(f"u{n}", item, time) for n, items in enumerate(users) for time, item in enumerate(items + "yz")]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


def test_a_long_timeline_is_cut_into_runs_of_prefixes_from_its_end():
    _, train, *_ = build("PlainTransformer", timelines_of("abcdef", "g", "ba"), MAX_ITEM_LIST_LENGTH=3, shuffle=False)
    [batch], letters = train, ["", *train.dataset.rows.item_ids[1:]]
    histories = ["".join(letters[item] for item in history) for history in batch["item_id_list"]]
    assert histories == ["a", "ab", "c", "cd", "cde", "b"]
    assert [letters[item] for item in batch["item_id"]] == list("bcdefa")
    assert is_prefix_of_next(batch["item_id_list"], batch["item_length"]).tolist() == [1, 0, 1, 1, 0, 0]


@pytest.mark.parametrize("shuffled", [False, True])
def test_one_pass_over_a_run_gives_what_each_prefix_gives_alone(shuffled):
    settings = {"hidden_dropout_prob": 0, "initializer_range": 0.2, "branch_scale": 1, "train_batch_size": 103}
    trainer, train, *_ = build("PlainTransformer", walks(), **settings)
    model, (_, batch, *_) = trainer.model.train(), train  # The second batch begins in the middle of a run.
    if shuffled:
        batch.shuffle()
    inputs = model.items.weight, batch["item_id_list"], batch["item_length"]
    assert_close(model.sequence(*inputs), model.eval().sequence(*inputs), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("form", [attend, attend_torch])
def test_causal_attention_with_equal_keys_is_a_running_mean(form):
    values, zeros = torch.tensor([1.0, 3, 2, 4, 9]).view(5, 1, 1), torch.zeros(5, 1, 1)
    assert form(zeros, zeros, values, torch.tensor([2, 3]), 4, 0, True).flatten().tolist() == pytest.approx(
        [1, 2, 2, 3, 5]
    )
    assert form(zeros[:2], zeros, values, torch.tensor([2, 3]), 4, 0, True).flatten().tolist() == pytest.approx([2, 5])


@pytest.mark.parametrize("shift", [-300, 0, 300])
def test_exponentials_in_bfloat16_match_exact_ones(shift):
    torch.manual_seed(0)
    scores, offsets = (20 * torch.randn(9, 131) + shift).bfloat16(), torch.randn(131)
    exact = scores.float() + offsets
    values, sums, tops = exponentials(scores, offsets)
    assert_close(values.float() / sums[:, None], exact.softmax(1), rtol=0.005, atol=1e-12)
    assert_close(tops + sums.log(), exact.logsumexp(1), rtol=0, atol=1e-3)


def test_the_loss_with_offsets_is_the_cross_entropy():
    torch.manual_seed(0)
    vectors, offsets, targets = torch.randn(12, 4, requires_grad=True), torch.randn(9), torch.tensor([2, 8, 2])
    queries, items = vectors[:3], vectors[3:]
    ours = catalogue_loss(queries, items, torch.arange(3), targets, torch.ones(3), offsets)
    plain = F.cross_entropy(queries @ items.T + offsets, targets)
    assert_close(*((loss, *torch.autograd.grad(loss, vectors)) for loss in (ours, plain)))


def test_without_item_vectors_the_chances_are_the_training_counts_plus_one():
    trainer, train, valid, _ = build("PlainTransformer", timelines_of("ab", "ac", "ba"))
    model = trainer.model.eval()
    model.items.weight.data.zero_()
    chances = dict(
        zip(train.dataset.rows.item_ids, model.scorer({})(valid.queries)[0].softmax(0).tolist(), strict=True)
    )
    assert [chances[item] for item in "abcyz"] == pytest.approx(np.array([4, 3, 2, 1, 1]) / 12)
    assert model.calculate_loss(next(iter(train))).item() == pytest.approx(-np.log([3 / 12, 2 / 12, 4 / 12]).mean())


def test_the_spectral_start_finds_planted_groups_and_turns_towards_given_vectors():
    events = planted()
    bestseller = events.drop_duplicates("user_id").assign(item_id="i-1", timestamp=0)  # It connects the groups.
    trainer, train, *_ = build("PlainTransformer", pd.concat([bestseller, events]))
    rows, numbers = trainer.model.rows, torch.tensor([int(item[1:]) for item in train.dataset.rows.item_ids[1:]])
    vectors = spectral_vectors(rows, torch.randn(rows.shape[1], 5))
    planted_vectors, group = vectors[1:][numbers >= 0], numbers[numbers >= 0] % 6
    cosines, is_same = planted_vectors @ planted_vectors.T, group[:, None] == group
    assert cosines[is_same].min() > 0.9 and cosines[~is_same].max() < 0 and not vectors[0].any()
    turned = vectors @ torch.linalg.qr(torch.randn(5, 5)).Q
    assert (spectral_vectors(rows, turned) - turned).abs().mean() < 0.02


def test_slist_solves_its_ridge_regression():
    """Each item here is near all others, so the links are the dense solution with a diagonal of 0."""
    users, alpha, span, reg = ["abcd", "cab", "db", "bdac"], 0.3, 2.0, 0.5
    settings = {"slist_alpha": alpha, "slist_train_span": span, "ease_user_exponent": 1, "slist_history_span": 4}
    trainer, train, _, test = build("SLIST", timelines_of(*users), ease_reg=reg, ease_discount=0, **settings)

    def fading(items, span):
        return np.array([np.exp(-items.index(item) / span) if item in items else 0 for item in "abcd"])

    examples = [(alpha, fading(items, np.inf), fading(items, np.inf)) for items in users]
    for items in users:
        examples += [(1 - alpha, fading(items[:n][::-1], span), fading(items[n:], span)) for n in range(1, len(items))]
    gram = sum(weight * np.outer(x, x) / x.sum() ** 2 for weight, x, _ in examples) + reg * np.eye(4)
    right = sum(weight * np.outer(x, y) / x.sum() for weight, x, y in examples)
    links = np.zeros((4, 4))
    for item in range(4):
        others = np.arange(4) != item
        links[others, item] = np.linalg.solve(gram[others][:, others], right[others, item])
    scores = trainer.model.scorer(trainer.model.choices)(test.queries)
    columns = [train.dataset.rows.item_ids.index(item) for item in "abcd"]
    expected = [fading((items + "y")[::-1], 4) @ links for items in users]
    assert scores[:, columns].numpy() == pytest.approx(np.array(expected), abs=2e-3)


def test_slist_chooses_a_short_span_where_only_the_last_item_tells():
    rng = np.random.default_rng(0)
    pairs = ["".join(chr(1000 + 2 * n) + chr(1001 + 2 * n) for n in rng.permutation(40)[:4]) for _ in range(300)]
    events = timelines_of(*pairs).query("item_id != 'y'")  # Validation is then the second of a pair.
    trainer, _ = trained("SLIST", events, slist_history_span=[0.2, 50, 100], valid_metric="NDCG@10")
    assert trainer.model.choices["slist_history_span"] == 0.2
    assert trainer.best_valid_score > 0.95


@pytest.mark.parametrize("prior", ["slist", "ease", "auto"])
def test_the_prior_lifts_an_untrained_model_and_is_stored(prior):
    untrained = QUICK | SMALL | {"epochs": 1, "learning_rate": 1e-9, "informed_start": False, "valid_metric": "NDCG@10"}
    alone, beside = (recbole_debias.run("DCRec", walks(), item_prior=name, **untrained) for name in ("none", prior))
    assert alone["test_result"]["ndcg@10"] < 0.3 < 0.7 < beside["test_result"]["ndcg@10"]
    assert beside["choices"].keys() == {"ease_reg", "ease_discount", "slist_history_span", "prior_weight"}
    assert recbole_debias.evaluate(beside["output"], threads=1, use_gpu=False) == beside["test_result"]


@pytest.mark.parametrize("model", ["SLIST", "PlainTransformer"])
def test_a_control_serves_through_the_dial_and_is_updated(model):
    settings = {} if model == "SLIST" else SMALL | {"epochs": 6, "item_prior": "slist"}
    recbole_debias.run(model, walks(), output="before", dial=True, valid_metric="NDCG@10", **QUICK | settings)
    recbole_debias.update("before", walks(users=210), "after", threads=1, use_gpu=False)
    run = recbole_debias.load("after", threads=1, use_gpu=False)
    lists = run.recommend(["visitor", "nobody"], 1, history={"visitor": ["i7", "i8", "i9"]})
    assert len(lists) == 2 and lists["item_id"][0] == "i10"


@pytest.mark.parametrize("model", SEQUENTIAL)
def test_split_by_time_later_events_change_nothing_that_is_learned(model):
    events = shop(users=120, items=60, orders=2500)
    dates = {"eval_args.split": {"TS": ["2024-03-15", "2024-03-28"]}}
    settings = dates | ({} if model == "SLIST" else SMALL | {"epochs": 2, "item_prior": "slist"})
    is_tested = events["timestamp"] >= pd.Timestamp("2024-03-28").timestamp()
    other = events.copy()
    other.loc[is_tested, "user_id"] = events.loc[is_tested, "user_id"].to_numpy()[::-1]
    (one, test), (two, other_test) = (trained(model, data, **settings) for data in (events, other))
    assert same_weights(one.model, two.model) and one.model.choices == two.model.choices
    assert one.best_valid_result == two.best_valid_result
    assert one.evaluate(test)["ndcg@10"] > two.evaluate(other_test)["ndcg@10"]


@pytest.mark.parametrize("format_version", [1, 2])
def test_a_stored_run_without_the_later_settings_has_the_authors_form(format_version):
    paper, later = Config(None, "none", "paper-dcrec").settings, ["causal", "branch_scale", "informed_start"]
    later.append("popularity_offset")
    upgraded = upgraded_settings({key: value for key, value in paper.items() if key not in later}, format_version)
    assert [upgraded[key] for key in later] == [paper[key] for key in later] == [False, 1, False, False]
