"""XSimGCL, PAAC, BC loss and AdvInfoNCE against their papers' formulas, in plain numbers and dense matrices."""

import math

import numpy as np
import pytest
import torch
from helpers import build
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array
from torch.testing import assert_close
from worked import l, terms, tiny

from recbole_debias import InputError
from recbole_debias.model.methods.paac import partners_of
from recbole_debias.model.parts.noisy_views import with_noise
from recbole_debias.model.parts.side_table import SideTable

PLAIN_GRAPH = {"backbone": "LightGCN", "graph_exponent": 0.5, "user_share": 1, "bfloat16_layers": False, "score": "dot"}
NODES = torch.tensor([3, 250, 300])


def adjacency_of(model):
    links = torch.from_numpy(model.rows.train.toarray())
    a = torch.zeros(sum(links.shape), sum(links.shape))
    a[: len(links), len(links) :], a[len(links) :, : len(links)] = links, links.T
    degrees = a.sum(1).clamp(min=1)
    return a / (degrees[:, None] * degrees).sqrt()


def row(user, positive, *negatives):
    ids = {"user_id": [user], "item_id": [positive], "neg_item_id": [negatives]}
    return Interaction({field: torch.tensor(values) for field, values in ids.items()})


@pytest.mark.parametrize("model", ["XSimGCL", "PAAC"])
@pytest.mark.parametrize("layers", [1, 3])
def test_ranking_is_by_the_propagated_layers_without_noise(clicks, model, layers):
    model = build(model, clicks, n_layers=layers, **PLAIN_GRAPH)[0].model.eval()
    a, table = adjacency_of(model), model.backbone.table
    expected = sum(a.matrix_power(power) @ table for power in range(1, layers + 1)) / layers
    assert_close(torch.cat(model.ranking_factors({})), expected)


def test_noise_has_its_length_and_each_entrys_sign_and_is_passed_on(clicks):
    model = build("XSimGCL", clicks, n_layers=2, **PLAIN_GRAPH)[0].model
    a, linked = adjacency_of(model), adjacency_of(model).any(1)
    both = model.backbone.noisy_output_and_first_layer(torch.arange(len(a)), None, lambda x: with_noise(x, 0.3))
    output, first = (vectors[:, 0] for vectors in both)
    second = 2 * output - first
    noises = []
    for noisy, plain in ((first, a @ model.backbone.table), (second, a @ first)):
        noises.append((noisy - plain)[linked])
        assert_close(noises[-1].norm(dim=1), torch.full([int(linked.sum())], 0.3))
        assert (noises[-1] * plain[linked]).min() > -1e-6
    assert (noises[0].abs() - noises[1].abs()).abs().mean() > 0.005


@pytest.mark.parametrize("score", ["dot", "cosine"])
def test_views_have_the_gradients_of_whole_noisy_passes(clicks, score):
    backbone = build("PAAC", clicks, n_layers=2, **PLAIN_GRAPH | {"score": score})[0].model.backbone

    def perturb(layer):
        return layer + 0.1 * layer.detach().sign()

    plain, view = backbone.views(NODES, None, [perturb])
    whole, _ = backbone.noisy_output_and_first_layer(NODES, None, perturb)
    assert_close((plain, view), (backbone(NODES), whole))
    assert_close(*(torch.autograd.grad(one.sin().sum(), backbone.table) for one in (view, whole)))


def test_xsimgcl_contrasts_the_output_with_the_first_layer(clicks):
    settings = {"n_layers": 2, "noise": 0, "contrast_weight": 0.3, "contrast_temperature": 0.5, "hide_batch": False}
    model = build("XSimGCL", clicks, **settings, **PLAIN_GRAPH)[0].model
    first = adjacency_of(model) @ model.backbone.table.detach()
    output = (first + adjacency_of(model) @ first) / 2

    def nce(*nodes):
        e = {(i, j): math.exp(torch.cosine_similarity(output[i], first[j], 0) / 0.5) for i in nodes for j in nodes}
        return np.mean([-math.log(e[i, i] / sum(e[i, j] for j in nodes)) for i in nodes])

    triples, n = [(1, 4, 9), (1, 5, 9), (2, 5, 8), (3, 6, 7)], model.n_users
    bpr = np.mean([l(float(output[u] @ (output[n + i] - output[n + j]))) for u, i, j in triples])
    expected = {"bpr": bpr, "contrast": 0.3 * (nce(1, 2, 3) + nce(n + 4, n + 5, n + 6))}
    assert terms(model, *triples) == pytest.approx(expected, rel=1e-4)


def test_a_large_batch_is_contrasted_in_groups():
    """Four users at right angles, in two groups: each has one negative, with a cosine of 0."""
    settings = {"noise": 0, "contrast_weight": 1, "contrast_temperature": 1, "contrast_rows": 2}
    model = tiny("XSimGCL", np.eye(4).tolist(), [[1, 1, 1, 1]] * 4, **settings)
    assert terms(model, *[(user, 4, 1) for user in (1, 2, 3, 4)])["contrast"] == pytest.approx(l(1))


def test_paac_pairs_the_halves_of_each_history():
    train = csr_array(np.array([[0, 0, 0, 0, 0, 0], [0, 1, 1, 1, 1, 1], [0, 1, 0, 0, 0, 0], [0, 1, 1, 0, 0, 0]]))
    partners = partners_of(train, np.array([0, 50, 10, 40, 20, 30]))  # From rare to popular: 2, 4, 5, 3, 1.
    expected = {(1, 2): 3, (1, 3): 2, (1, 4): 1, (1, 1): 4, (1, 5): 5, (2, 1): 1, (3, 1): 2, (3, 2): 1}
    assert dict(zip(zip(*train.nonzero(), strict=True), partners, strict=True)) == expected


def test_paac():
    """The positives a and b are the rare half, and d twice is the popular one."""
    settings = {"noise": 0, "contrast_weight": 2, "contrast_temperature": 1, "gamma": 0.3, "beta": 0.5}
    model = tiny("PAAC", [[1, 0], [0, 2]], [[1, 0], [0, 3], [0, -1], [-2, 0]], align_weight=7, **settings)
    e = math.e
    rare = (math.log((2 * e + 1 + 0.5 / e) / e) + math.log((2 * e + 1 + 0.5) / e)) / 2
    popular = math.log((2 * e + 0.5 * (1 / e + 1)) / e)
    # User 1 pairs a with c and b with d; user 2 pairs b with d; users 3 and 4 pair c with d. That makes ten rows.
    expected = {
        "bpr": (l(1) + l(6) + l(-2) + l(0)) / 4,
        "contrast": 2 * (l(1) + 0.3 * rare + 0.7 * popular),
        "alignment": 7 * (2 + 2 + 2 + 2) / 10,
    }
    assert terms(model, (1, 1, 3), (2, 2, 1), (1, 4, 2), (2, 4, 1), rows=[0, 4, 3, 6]) == pytest.approx(expected)
    assert math.isfinite(sum(terms(model, (1, 1, 3)).values()))  # A last batch of one row has no rare half.


def test_bc_loss_and_its_tables_of_counts():
    items = [[1, 1], [0, 2], [-1, 0]]
    model = tiny("BCLoss", [[3, 0]], items, score="cosine", cosine_scale=5, bias_epochs=2, bias_rate=0.01)
    g, (user, a, b) = model.by_count.vectors, model.count_of_node[[1, 10, 11]].tolist()
    assert model.count_of_node[3] == model.count_of_node[4] != user  # Users 3 and 4 have two rows each.
    g[user], g[a] = torch.tensor([1.0, 1]), torch.tensor([math.log(3), 0])  # The margin is 1 - 3 / 4.
    positive = 5 * math.cos(math.pi / 4 + 0.25)
    expected = -math.log(math.exp(positive) / (math.exp(positive) + math.exp(0) + math.exp(-5)))
    model.steps_an_epoch, frozen = 1, g.clone()
    model.by_count.steps.fill_(2)
    assert model.calculate_loss(row(1, 1, 2, 3)).item() == pytest.approx(expected)
    assert torch.equal(g, frozen)

    model.by_count.steps.zero_()
    g[b] = torch.tensor([0.0, 1])
    model.calculate_loss(row(1, 1, 2))
    # Adam's first step has the size of the rate. The user turns towards a, a towards the user, and b away.
    assert_close(g[[user, a, b]], torch.tensor([[1.01, 0.99], [math.log(3), 0.01], [-0.01, 1]]))


def test_bc_loss_refuses_a_score_without_an_angle(clicks):
    with pytest.raises(InputError, match="its score must be cosine"):
        build("BCLoss", clicks, score="dot")


def test_advinfonce_and_its_adversary():
    settings = {"negative_weight": 4, "adversary_interval": 3, "adversary_epochs": 2, "adversary_rate": 0.1}
    model = tiny("AdvInfoNCE", [1], [2, 1, -1], **settings)
    table = model.adversary.vectors
    table[[1, 11, 12], 0] = torch.tensor([1, math.log(3), 0])  # q is 3/4 for b and 1/4 for c.
    expected = -math.log(math.exp(2) / (math.exp(2) + 4 * 2 * (0.75 * math.exp(1) + 0.25 * math.exp(-1))))
    assert model.calculate_loss(row(1, 1, 2, 3)).item() == pytest.approx(expected)

    model.epoch = 2
    model.calculate_loss(row(1, 1, 2, 3))
    assert table[[1, 11, 12], 0].tolist() == pytest.approx([1.1, math.log(3) + 0.1, -0.1], abs=1e-5)  # b is harder.
    assert model.backbone.table.grad is None


@pytest.mark.parametrize(
    ("model", "settings", "in_a_run", "in_an_update"),
    [
        ("BCLoss", {"bias_epochs": 2}, [1, 2, 2, 2, 2, 2], [1, 2, 2]),
        ("AdvInfoNCE", {"adversary_interval": 2, "adversary_epochs": 2}, [0, 1, 1, 2, 2, 2], [1, 2, 2]),
    ],
)
def test_a_side_table_learns_in_its_epochs_and_catches_up_in_an_update(clicks, model, settings, in_a_run, in_an_update):
    def epochs_learned(first_epoch):
        trainer, train, *_ = build(model, clicks, steps_per_epoch=3, **settings)
        [table] = (part for part in trainer.model.children() if isinstance(part, SideTable))
        for epoch in range(first_epoch, 6):
            trainer._run_epoch(train, epoch, seed=0, loss_func=None, show=False)
            yield int(table.steps) / 3

    assert (list(epochs_learned(0)), list(epochs_learned(3))) == (in_a_run, in_an_update)


@pytest.mark.parametrize(("model", "table"), [("BCLoss", "by_count"), ("AdvInfoNCE", "adversary")])
def test_weight_decay_leaves_a_frozen_side_table_alone(clicks, model, table):
    frozen = {"bias_epochs": 0} if model == "BCLoss" else {"adversary_epochs": 0}
    trainer, train, *_ = build(model, clicks, epochs=1, weight_decay=0.1, **frozen)
    before = getattr(trainer.model, table).vectors.clone()
    trainer.fit(train, saved=False)
    assert torch.equal(getattr(trainer.model, table).vectors, before)
