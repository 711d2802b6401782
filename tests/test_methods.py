"""Each method's formulas against small cases worked by hand."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import build, same_weights, trained, write_parts
from recbole.data.interaction import Interaction
from torch.testing import assert_close
from worked import TRAIN, l, scores, terms, tiny

from recbole_debias import InputError
from recbole_debias.model.embedding import Batch
from recbole_debias.model.methods.dice import distance_correlation
from recbole_debias.model.methods.ips import item_weights


def test_bpr():
    assert terms(tiny("Vanilla", [2], [1, 0.5]), (1, 1, 2)) == pytest.approx({"bpr": l(1)})


def test_lightgcn_is_the_mean_of_dense_powers(clicks):
    model = build("Vanilla", clicks, backbone="LightGCN", graph_exponent=0.7, self_loops=True, user_share=1)[
        0
    ].model.eval()
    links = torch.from_numpy(model.rows.train.toarray())
    a = torch.eye(sum(links.shape))
    a[: len(links), len(links) :], a[len(links) :, : len(links)] = links, links.T
    a = a.sum(1, keepdim=True) ** -0.7 * a * a.sum(0) ** -0.3
    table, nodes = model.backbone.table, torch.tensor([3, 250, 300])
    assert_close(model.backbone(nodes)[:, 0], ((table + a @ table + a @ a @ table) / 3)[nodes])
    assert_close(model.backbone.layers(nodes).mean(0), model.backbone(nodes))


def test_lightgcn_hides_the_rows_that_a_step_predicts():
    model = tiny("Vanilla", [1], [1], backbone="LightGCN", n_layers=1, user_share=0.5)
    nodes, row = torch.tensor([1, 10]), torch.tensor([0])  # Item a's only row is user 1's first.
    whole, hidden = model.backbone(nodes).flatten(), model.backbone(nodes, row).flatten()
    assert (whole - hidden).tolist() == pytest.approx([4**-0.7 / 2, 0.5 * 4**-0.3 / 2])
    hidden[1].backward()
    assert model.backbone.table.grad.flatten().nonzero().tolist() == [[10]]


def test_cosine_scores_and_the_softmax_loss():
    model = tiny("Vanilla", [[3, 4]], [[1, 0], [0, 2], [-5, 0]], score="cosine", cosine_scale=5, loss="softmax")
    assert scores(model)[:3] == pytest.approx([3, 4, -3])
    batch = Interaction(
        {"user_id": torch.tensor([1]), "item_id": torch.tensor([1]), "neg_item_id": torch.tensor([[2, 3]])}
    )
    assert model.calculate_loss(batch).item() == pytest.approx(math.log(1 + math.exp(1) + math.exp(-6)))


def test_cd2an():
    model = tiny(
        "CD2AN",
        [[1, 2, 0]],
        [[1, 0, 3], [0, 1, 1], [2, 2, 0]],
        aux_weight=0.5,
        contrast_temperature=1,
        biased_share=0.25,
    )
    batch = Interaction({"user_id": torch.tensor([1, 1])})
    # Rows of positives, negatives, items from the whole catalogue, and other items of the user.
    got = model.losses(model.batch(batch, torch.tensor([[1, 2], [3, 3], [2, 3], [2, 1]])))
    user, e = model.backbone.table[1], model.backbone.table[10:13]
    q, p, t = e + 0.01 * model.f_q(e), model.f_p(e), model.f_t(torch.tensor([[2.0], [3], [5]]).log() / math.log(9))
    b = q + 0.01 * model.f_b(torch.cat([q, t], 1))
    apart = [
        1 - torch.cosine_similarity(p[n], t[n], 0) + torch.corrcoef(torch.stack([q[n], p[n]]))[0, 1] ** 2
        for n in range(3)
    ]
    expected = {
        "bpr": sum(l((user @ (x[n] - x[2])).item()) for x in (q, b) for n in (0, 1)) / 2,
        "separation": 0.5 * ((apart[0] + apart[1]) / 2 + apart[2]).item() / 2,
        "alignment": 0.5 * ((q[0] - q[2]) / 2).square().sum().item(),
        "co-click": 0.5 * l(torch.cosine_similarity(q[0], q[1], 0).item() - 1),
    }
    assert {name: value.item() for name, value in got.items()} == pytest.approx(expected, abs=1e-5)
    assert scores(model)[:3] == pytest.approx(((0.75 * q + 0.25 * b) @ user).tolist(), abs=1e-5)


def test_dice():
    """(m = 1, ΔI = 1, ΔC = -0.5) and (m = 0, ΔI = -1, ΔC = 2)."""
    model = tiny(
        "DICE",
        [[1, 1]],
        [[1, 0], [0, 0.5], [2, 0], [1, 2]],
        dis_loss="L1",
        int_weight=0.1,
        pop_weight=0.1,
        dis_pen=0.01,
        decay=0.9,
    )
    expected = {"click": 0.393669, "interest": 0.0156631, "conformity": 0.0300502, "discrepancy": -0.01 * 4.5 / 4}
    assert terms(model, (1, 1, 2), (1, 4, 3)) == pytest.approx(expected, abs=1e-6)
    model.epoch = 2
    assert terms(model, (1, 1, 2), (1, 4, 3))["interest"] == pytest.approx(0.81 * 0.0156631, abs=1e-6)
    model.settings = model.settings.model_copy(update={"dis_loss": "L2"})
    assert terms(model, (1, 1, 2), (1, 4, 3))["discrepancy"] == pytest.approx(-0.01 * 6.25 / 4)
    for cause, expected in {"both": [1, 0.5, 2, 3], "interest": [1, 0, 2, 1], "conformity": [0, 0.5, 0, 2]}.items():
        model.settings = model.settings.model_copy(update={"rank_by": cause})
        assert scores(model) == expected


@pytest.mark.parametrize(("name", "power"), [("L1", 1), ("L2", 2)])
def test_dices_discrepancy_has_the_gradient_of_its_formula(name, power):
    torch.manual_seed(0)
    vectors = torch.randn(7, 2, 3, requires_grad=True)
    gap = (vectors[:, 0] - vectors[:, 1]).abs() ** power
    batch = Batch(None, torch.arange(7), vectors, torch.tensor([2]), torch.tensor([[3], [4]]), None)
    ours = tiny("DICE", [[1, 1]], [[1, 1]], dis_loss=name, dis_pen=2).margins_and_discrepancy(batch)[1]["discrepancy"]
    plain = -2 * (gap[:3].mean() + gap[3:].mean())
    assert_close((ours, *torch.autograd.grad(ours, vectors)), (plain, *torch.autograd.grad(plain, vectors)))


def test_dices_margin_shrinks_with_the_curriculum(clicks):
    trainer, train, *_ = build("DICE", clicks, epochs=3, decay=0.5)
    trainer.fit(train, saved=False)
    assert train.margin_scale == 0.25


def test_distance_correlation():
    torch.manual_seed(0)
    x, y = torch.randn(2, 30, 4)
    assert distance_correlation(torch.stack([x, 3 * x + 1], 1)) == pytest.approx(1, abs=1e-4)
    a, b = (d - d.mean(0) - d.mean(1, keepdim=True) + d.mean() for d in (torch.cdist(x, x), torch.cdist(y, y)))
    expected = (a * b).mean().sqrt() / ((a * a).mean() * (b * b).mean()) ** 0.25
    assert distance_correlation(torch.stack([x, y], 1)) == pytest.approx(expected.item(), abs=1e-3)
    for points in (torch.zeros(5, 2, 4), torch.ones(1, 2, 4), torch.stack([x, y], 1)):
        distance_correlation(points.requires_grad_()).backward()
        assert points.grad.isfinite().all()


def macr(**settings):
    """k = 2 and -1, a = 1 and -1, b = 0."""
    model = tiny("MACR", [[1, 0]], [[2, 1], [-1, -1]], item_loss_weight=1, user_loss_weight=1, **settings)
    for branch in filter(None, (model.user_branch, model.item_branch)):
        branch[-1].weight.data = torch.tensor([[0.0, 1]])
    return model


def test_macr():
    assert terms(macr(), (1, 1, 2)) == pytest.approx({"match": 1.021157, "item": 0.626523, "user": 1.386294}, abs=1e-5)
    assert scores(macr(c=0))[:2] == pytest.approx([0.731059, -0.134471], abs=1e-5)
    assert scores(macr(c=5))[:2] == pytest.approx([-1.096588, -0.806824], abs=1e-5)
    assert terms(macr(reg_weight=0.1), (1, 1, 2))["norm"] == pytest.approx(0.1 * (1 + 5 + 2) / 2)


def test_macrs_ablations_and_broadcast():
    high, low = 1 / (1 + math.exp(-1)), 1 / (1 + math.e)
    assert terms(macr(item_branch=False), (1, 1, 2)) == pytest.approx({"match": l(1) + l(0.5), "user": 2 * l(0)})
    assert terms(macr(user_branch=False), (1, 1, 2)) == pytest.approx({"match": l(2 * high) + l(low), "item": 2 * l(1)})
    expected = sum(l(k * gate / 2) + l(-k * gate / 2) for k in (2, -1) for gate in (high, low)) / 4
    assert terms(macr(broadcast_loss=True), (1, 1, 2), (1, 2, 1))["match"] == pytest.approx(expected)


def test_macrs_c_is_the_best_on_validation(clicks):
    best = {c: trained("MACR", clicks, epochs=1, c=c)[0].best_valid_score for c in (0, 0.1, 50)}
    trainer, _ = trained("MACR", clicks, epochs=1, c=[50, 0, 0.1])
    assert trainer.best_valid_score == max(best.values()) == best[trainer.model.choices["c"]] > best[50]


@pytest.mark.parametrize(
    ("variant", "expected"),
    [("plain", [8, 4, 2, 1]), ("C", [3, 3, 2, 1]), ("CN", [1, 1, 2 / 3, 1 / 3]), ("CNSR", [1, 1, 0.816497, 0.577350])],
)
def test_ips(variant, expected):
    assert item_weights(np.array([1, 2, 4, 8]), variant, 0.5) == pytest.approx(expected)
    model = tiny("IPS", [1], [0, 0, 1], variant=variant, smoothing=0.5)
    assert terms(model, (1, 3, 1)) == pytest.approx({"weighted bpr": expected[2] * l(1)})


def marked(marks, **columns):
    return pd.DataFrame(TRAIN, columns=["user_id", "item_id"]).assign(
        intervene_mask=np.resize(marks, len(TRAIN)), **columns
    )


@pytest.mark.parametrize("marks", [["True", "False"], [1, 0]])
def test_cause(marks):
    """Row 0, (1, a), is intervened and row 1, (1, b), is not."""
    model = tiny("CausE", [[1, 9]], [[1, 2], [3, 5], [0, -1]], marked(marks), dis_pen=0.1, treated_share=0)
    expected = {"normal": (l(3) + l(0)) / 2, "intervened": (l(2) + l(1)) / 2, "tie": 0.1 * (1 + 4 + 1) / 3}
    assert terms(model, (1, 1, 3), (1, 2, 3), rows=[0, 1]) == pytest.approx(expected)
    assert terms(model, (1, 2, 3), rows=[1])["intervened"] == 0
    assert scores(model)[:3] == [1, 3, 0]


@pytest.mark.parametrize(
    ("marks", "message"), [(["False"], "needs intervened training rows"), (["yes"], "True/False or 1/0")]
)
def test_cause_refuses_a_useless_mask(marks, message):
    with pytest.raises(InputError, match=message):
        tiny("CausE", [[1, 1]], [[1, 1]], marked(marks))


@pytest.mark.parametrize("separate", [False, True])
def test_cause_on_lightgcn_has_one_graph_and_one_set_for_users_or_two_of_each(separate):
    model = tiny(
        "CausE", [[1, 1]], [[1, 1]], marked([1, 0]), backbone="LightGCN", n_layers=1, separate_graphs=separate
    ).eval()
    model.backbone(torch.tensor([10]))[0].sum().backward()  # Item a has one row, of user 1, and it is intervened.
    assert (model.backbone.table.grad[1] != 0).tolist() == [not separate, True]
    users, _ = model.factors(torch.tensor([[[1.0], [5]]]), torch.zeros(1, 2, 1), {"treated_share": 1})
    assert users.item() == (5 if separate else 1)


def test_macr_tries_every_c_at_first_and_on_small_data_and_otherwise_climbs(monkeypatch):
    model, asked = tiny("MACR", [1], [1], c=[9, 0, 1, 2, 3, 4, 5]), []

    def choose(best):
        asked.clear()
        model.choose_each_epoch(lambda some: [asked.append(one["c"]) or -abs(one["c"] - best) for one in some])
        return model.choices["c"], sorted(asked)

    model.epoch = 1
    assert choose(1) == (1, [0, 1, 2, 3, 4, 5, 9])
    monkeypatch.setattr("recbole_debias.model.methods.macr._LARGE", 0)
    model.epoch = 0
    assert choose(1) == (1, [0, 1, 2, 3, 4, 5, 9])
    model.epoch = 1
    assert choose(1) == (1, [0, 1, 2])
    assert choose(4) == (4, [0, 1, 2, 3, 4, 5])
    assert choose(20) == (9, [3, 4, 5, 9])


def test_dens():
    model = tiny("DENS", [1], [3, 1, 2, -4], gamma=1, warmup=4)
    for gate in (model.f1, model.f2, model.f3, model.f4):
        gate.weight.data.zero_(), gate.bias.data.zero_()
    assert terms(model, (1, 1, 2)) == pytest.approx({"bpr": l(2), "gates": 0.753204}, abs=1e-6)
    batch = Interaction(
        {"user_id": torch.tensor([1]), "item_id": torch.tensor([1]), "neg_item_id": torch.tensor([[2, 3, 4]])}
    )
    for model.epoch, picked in ((0, 2), (4, -4)):  # Half-open gates make the criterion (1 - 2ρ) s / 2.
        assert model.loss_terms(batch)["bpr"].item() == pytest.approx(l(3 - picked), abs=1e-6)


@pytest.mark.parametrize("by_mean", [False, True])
def test_dens_picks_on_each_layer_as_its_formulas_say(clicks, monkeypatch, by_mean):
    monkeypatch.setattr("recbole_debias.model.methods.dens._VECTORS_A_BLOCK", 30)
    settings = {
        "backbone": "LightGCN",
        "bfloat16_layers": False,
        "score": "dot",
        "init_scale": 1,
        "steps_per_epoch": 90,
    }
    trainer, train, *_ = build("DENS", clicks, gamma=1, warmup=4, pick_by_mean=by_mean, **settings)
    model, interaction = trainer.model, next(iter(train))
    model.epoch = 1
    batch = model.batch(interaction, model.item_ids(interaction))
    u, i, candidates = batch.vectors[batch.users], batch.vectors[batch.items[0]], batch.vectors[batch.items[1:]]
    i_r = i * torch.sigmoid(model.f1(i) + model.f2(u))
    relevant = candidates * torch.sigmoid(model.f3(candidates) + model.f4(i_r))
    judge = u.mean(1, keepdim=True) if by_mean else u
    best = (judge * (0.75 * (candidates - relevant) - 0.25 * relevant)).sum(3, keepdim=True).argmax(0, keepdim=True)
    j, j_r = (x.take_along_dim(best, 0)[0] for x in (candidates, relevant))
    s_i, s_ir, s_j, s_jr = ((u.mean(1) * x.mean(1)).sum(1) for x in (i, i_r, j, j_r))
    margins = torch.stack([2 * s_ir - s_i, s_j - 2 * s_jr, s_ir - s_jr, s_j - s_jr - s_i + s_ir])
    expected = {"bpr": -(s_i - s_j).sigmoid().log().mean(), "gates": -margins.sigmoid().log().mean()}
    assert_close(model.losses(batch), expected)


def test_multbiw():
    model = tiny("MultBiW", [1, 1], [0, 1, 2, 3], epochs=4, eta=0.5)
    model.epoch, total = 1, math.log(sum(map(math.exp, range(4))))
    # a = 0.5 and the mean count is 3.75; user 2 has items b, c and d.
    expected = sum((total - score) / (1.875 + count / 2) for score, count in ((1, 2), (2, 4), (3, 8)))
    assert terms(model, (2, 1, 1)) == pytest.approx({"softmax": expected})


def test_popease_matches_the_closed_form(clicks):
    model = build("PopEASE", clicks, ease_reg=7, ease_discount=0.5)[0].model
    x = model.rows.train.toarray().astype(float)
    scaled = x * np.maximum(x.sum(1, keepdims=True), 1) ** -0.2
    p = np.linalg.inv(scaled.T @ scaled + 7 * np.eye(x.shape[1]))
    expected = x[5] @ (np.eye(len(p)) - p / np.diag(p)) / np.maximum(x.sum(0), 1) ** 0.5
    assert scores(model, 5) == pytest.approx(expected[1:], abs=1e-5)


def test_the_item_prior_adds_standard_scores(clicks):
    ease = {"ease_reg": 7, "ease_discount": 0.5}
    both = trained("Vanilla", clicks, epochs=1, item_prior="ease", prior_weight=2, **ease)[0].model
    prior, own = (
        np.array(scores(model))
        for model in (build("PopEASE", clicks, **ease)[0].model, trained("Vanilla", clicks, epochs=1)[0].model)
    )
    assert scores(both) == pytest.approx(
        (prior - prior.mean()) / prior.std() + 2 * (own - own.mean()) / own.std(), abs=1e-4
    )


def test_mf():
    assert terms(tiny("MF", [1], [3, 0.5]), (1, 1, 2)) == pytest.approx({"squared error": (4 + 0.25) / 2})


def test_mf_ips():
    """Over the 15 training rows, 1 / θ sums to 32 by item and by user alike."""
    by_item, by_user = (
        tiny("MF_IPS", [1, 1], [3, 0.5], eta=1, min_propensity=0, pscore_method=by) for by in ("item", "user")
    )
    assert terms(by_item, (1, 1, 2)) == pytest.approx({"squared error": (4 * 8 * 15 / 32 + 0.25) / 2})
    assert terms(by_user, (2, 1, 2)) == pytest.approx({"squared error": (4 + 0.25) / 2 / 0.75 * 15 / 32})


def test_mf_ips_without_its_weights_is_mf(clicks):
    same = {"epochs": 1, "decay_per_row": 1, "train_neg_sample_args.sample_num": 2}
    plain, unweighted = trained("MF", clicks, **same)[0].model, trained("MF_IPS", clicks, eta=0, **same)[0].model
    assert_close(plain.state_dict(), unweighted.state_dict())


def test_naive_bayes_propensities_need_a_random_sample(clicks):
    with pytest.raises(InputError, match="random-exposure sample"):
        build("MF_IPS", clicks, pscore_method="nb")
    # With one added to each count, ratings 4 and 5 are 4 and 6 of the observed rows, and 5 and 4 of the random ones.
    train = marked([0] * 8 + [1] * 7, rating=[4] * 3 + [5] * 5 + [4] * 4 + [5] * 3)
    held_out = {
        name: pd.DataFrame({"user_id": [user], "item_id": "a", "rating": 5})
        for name, user in (("valid", 8), ("test", 7))
    }
    model = build("MF_IPS", write_parts("d", train=train, **held_out), pscore_method="nb", eta=1, min_propensity=0)[
        0
    ].model
    assert sorted(set(model.theta.tolist())) == pytest.approx([0.8 / 1.5, 1])


@pytest.mark.parametrize(
    ("loss_choice", "error"), [(0, lambda chance: -np.log(chance)), (1, lambda chance: (1 - chance) ** 2)]
)
def test_rel_mf_over_all_negatives_is_the_papers_sum_over_all_pairs(loss_choice, error):
    clicked = np.array([[1, 1, 1, 0], [0, 1, 1, 0], [0, 0, 1, 0], [0, 0, 1, 1]] + 4 * [[0, 0, 1, 0]])
    train = [(1 + user, "abcd"[item]) for user, item in np.argwhere(clicked)]
    users, items = np.linspace(-1, 2, 8), np.array([0.5, -1, 2, 1])
    settings = {"eta": 1, "min_propensity": 0, "loss_choice": loss_choice}
    model = tiny("REL_MF", users.tolist(), items.tolist(), train, **settings)

    total = 0
    for user, item in np.argwhere(clicked):
        triples = [(1 + user, 1 + item, 1 + other) for other in np.flatnonzero(clicked[user] == 0)]
        total += terms(model, *triples)["relevance"]
    relevance = clicked / (clicked.sum(0) / 8)
    chance = 1 / (1 + np.exp(-np.outer(users, items) - np.log(relevance.mean())))
    expected = (relevance * error(chance) + (1 - relevance) * error(1 - chance)).sum()
    assert total == pytest.approx(expected / (2 * relevance.sum() / clicked.sum()), rel=1e-5)


def test_rel_mfs_score_of_zero_is_the_average_relevance(clicks):
    model = build("REL_MF", clicks, eta=0)[0].model
    trained_users = model.rows.train.toarray()[model.rows.activity > 0, 1:]
    assert math.exp(model.offset) == pytest.approx(trained_users.mean())


def test_pda():
    vectors = [1], [1, -1, 0, 0]
    model = tiny("PDA", *vectors, eta=1, predict_method="PDA")
    assert terms(model, (1, 1, 2)) == pytest.approx({"bpr": l(2 * 2 / 9 - math.exp(-1) * 3 / 9)})
    assert scores(model) == pytest.approx([4 / 9, math.exp(-1) / 3, 5 / 9, 1])
    orders = [np.argsort(scores(tiny("PDA", *vectors, eta=0, predict_method=how))).tolist() for how in ("PD", "PDA")]
    assert orders[0] == orders[1]


def test_dynamic_sampling_keeps_the_highest_scored_candidate():
    model = tiny(
        "Vanilla", [1], [3, 1, 2, -4], train_neg_sample_args={"sample_num": 1, "dynamic": True, "candidate_num": 3}
    )
    batch = Interaction(
        {"user_id": torch.tensor([1]), "item_id": torch.tensor([1]), "neg_item_id": torch.tensor([[2, 3, 4]])}
    )
    assert model.calculate_loss(batch).item() == pytest.approx(l(1))


def test_train_batch_size_counts_positives_times_negatives(clicks):
    batch = next(iter(build("DICE", clicks, train_batch_size=100, train_neg_sample_args={"sample_num": 4})[1]))
    assert batch["neg_item_id"].shape == (25, 4)


@pytest.mark.parametrize(
    "change",
    [
        {"learner": "dense_adam"},
        {"learner": "rmsprop"},
        {"average_epochs": 0},
        {"shuffle": False},
    ],
    ids=str,
)
def test_training_settings_take_effect(clicks, change):
    assert not same_weights(*(trained("Vanilla", clicks, epochs=1, **settings)[0].model for settings in ({}, change)))


def test_clipping_sets_the_length_of_a_plain_step(clicks):
    one_step = {"learner": "sgd", "learning_rate": 1, "weight_decay": 0, "epochs": 1, "steps_per_epoch": 1}

    def length(**settings):
        before = build("Vanilla", clicks, **one_step, **settings)[0].model.backbone.table
        return (trained("Vanilla", clicks, **one_step, **settings)[0].model.backbone.table - before).norm().item()

    half = length() / 2
    assert length(clip_grad_norm={"max_norm": half}) == pytest.approx(half, rel=0.01)


@pytest.mark.parametrize("backbone", ["MF", "LightGCN"])
def test_clipping_reaches_our_own_adam(clicks, backbone):
    """Both runs clip, as clipping by any bound also makes MF's steps dense."""
    tight, loose = (
        trained("Vanilla", clicks, epochs=1, backbone=backbone, clip_grad_norm={"max_norm": bound})[0].model
        for bound in (1e-4, 1e4)
    )
    assert not same_weights(tight, loose)


def test_the_rate_is_cut_on_a_plateau(clicks):
    trainer, _ = trained("Vanilla", clicks, plateau_step=1, stopping_step=1, learning_rate=0.1, valid_metric="NDCG@5")
    assert trainer.optimizer.param_groups[0]["lr"] <= 0.001 + 1e-12


@pytest.mark.parametrize(("backbone", "lone_items", "factor"), [("LightGCN", 0, 1), ("LightGCN", 10, 5), ("MF", 10, 1)])
def test_lightgcn_decays_more_where_many_rows_are_their_items_only_one(backbone, lone_items, factor):
    train = [(user, item) for user in range(10) for item in "abcd"] + [(n, n) for n in range(lone_items)]
    data = write_parts("d", train=train, valid=[(0, "e")], test=[(1, "e")])
    trainer = build("Vanilla", data, backbone=backbone, decay_per_row=2)[0]
    assert trainer.weight_decay == pytest.approx(factor * 2 / len(train))
