import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CPU, QUICK, build, pairs, planted, rows_of, same_weights, trained, walks, write_parts
from recbole.model.layers import TransformerEncoder
from torch.testing import assert_close

import recbole_debias
from recbole_debias import InputError
from recbole_debias.data.already_split import last_event_cut
from recbole_debias.data.rows import Part
from recbole_debias.kernels.dropout import dropout
from recbole_debias.model.methods.dcrec import conformity_weights, kl_term, last_items
from recbole_debias.model.parts.item_graphs import ItemGraph, co_interaction_graph, transition_graph, transitions
from recbole_debias.model.parts.losses import info_nce


def test_worked_values():
    weights = conformity_weights(torch.tensor([-1, 0, 0.5]), 0.5)
    assert weights.tolist() == pytest.approx([0, 0.592887, 0.907113], abs=1e-6)
    assert (weights.max() - weights).tolist() == pytest.approx([0.907113, 0.314226, 0], abs=1e-6)
    assert conformity_weights(torch.tensor([0.3]), 0.4).tolist() == pytest.approx([0.4])
    assert info_nce(torch.eye(2), torch.eye(2), 1).tolist() == pytest.approx([0.313262] * 2, abs=1e-6)
    expected = (0.2 * np.log(0.2 * (1 + np.e)) + 0.6 * np.log(0.6 * (1 + 1 / np.e))) / 2
    assert kl_term(torch.tensor([1.0, 0]), torch.tensor([0.6, 0.2])).item() == pytest.approx(expected)


@pytest.fixture(scope="module")
def large():
    """More than 512 items, and each user's training items in order: all but the last two."""
    events = planted(users=500, items=700, groups=5, each=14)
    rows = rows_of(events, "DCRec")
    assert rows.shape[1] > 600
    number = {item: n for n, item in enumerate(rows.item_ids)}
    return rows, [[number[item] for item in own[:-2]] for _, own in events.groupby("user_id")["item_id"]]


def dense_transitions(sequences, n):
    counts = np.eye(n)
    for sequence in sequences:
        for a, b in zip(sequence, sequence[1:], strict=False):
            counts[a, b] += 2
            counts[b, a] += 2
    return counts / np.sqrt(np.outer(counts.sum(1), counts.sum(1)))


def test_the_transition_graph_holds_training_events_only(large):
    rows, sequences = large
    _, a, b = transitions(rows)
    assert np.allclose(transition_graph(a, b, rows.shape[1]).toarray(), dense_transitions(sequences, rows.shape[1]))


def test_the_co_interaction_graph_holds_training_events_only(large, monkeypatch):
    rows, sequences = large
    monkeypatch.setattr("recbole_debias.model.parts.item_graphs._CELLS_A_BLOCK", 2**16)
    by_user = np.array([np.isin(np.arange(rows.shape[1]), sequence) for sequence in sequences], float)
    units = by_user / np.maximum(np.linalg.norm(by_user, axis=0), 1)
    cosine = units.T @ units
    np.fill_diagonal(cosine, 1)
    largest, graph = np.sort(cosine)[:, -5:], co_interaction_graph(rows, 4).toarray()
    # Ties may be broken either way, so compare the values kept, and that each sits on a pair with that cosine.
    assert np.allclose(np.sort(graph)[:, -5:], largest / largest.sum(1, keepdims=True), atol=1e-6)
    assert np.allclose(graph * largest.sum(1, keepdims=True), cosine * (graph > 0), atol=1e-5)
    assert np.allclose(graph.sum(1), 1)


def dense_messages(weights):
    out, into = 1 + (weights > 0).sum(1), 1 + (weights > 0).sum(0)
    return torch.tensor((weights + np.eye(len(weights))) / np.sqrt(np.outer(out, into))).T.float()


def test_messages_run_from_an_item_to_its_neighbours(large):
    weights = co_interaction_graph(large[0], 4)
    graph = ItemGraph(weights, CPU)
    assert_close(graph.matrix.with_values(graph.whole) @ torch.eye(graph.n), dense_messages(weights.toarray()))


def test_conformity_channels_against_dense_sets():
    events = planted(users=30, items=24, groups=2, each=6)
    model = build("DCRec", events)[0].model.eval()
    rows, table = model.rows.table, model.items.weight
    _, a, b = transitions(rows)
    whole = transition_graph(a, b, rows.shape[1]).toarray()
    batch_users = [
        [rows.item_ids.index(item) for item in events["item_id"][events["user_id"] == user][:-2]]
        for user in ("u0", "u1")
    ]
    others = whole * ((dense_transitions(batch_users, len(whole)) == 0) | np.eye(len(whole), dtype=bool))

    def encode(weights):
        p = dense_messages(weights)
        return model.graph_norm(table + (table + p @ table + p @ p @ table) / 3)

    x, x_others, v = encode(whole), encode(others), torch.arange(1, len(whole))
    outer, inner = (
        torch.tensor(near / np.maximum(near.sum(1, keepdims=True), 1)).float() @ x
        for near in (others > 0, whole > others)
    )
    expected = sum(torch.cosine_similarity(a, b) for a, b in ((x, x_others), (inner, outer), (x, outer)))[v] / 3
    ours = model.encode(model.transition)
    assert_close(model.agreement(ours, ours[v], v, torch.tensor([1, 2])), expected)


def test_the_packed_encoder_equals_recboles_on_padded_histories():
    trainer, train, *_ = build(
        "DCRec", walks(), initializer_range=0.2, causal=False, branch_scale=1, layer_norm_eps=1e-12
    )
    model, batch = trainer.model.eval(), next(iter(train))
    stock = TransformerEncoder(2, 2, 64, 256).eval()
    for ours, theirs in zip(model.sequence.layers, stock.layer, strict=True):
        attention, forward = theirs.multi_head_attention, theirs.feed_forward
        attention.query, attention.key, attention.value, attention.dense = ours.query, ours.key, ours.value, ours.mix
        forward.dense_1, forward.dense_2 = ours.widen, ours.narrow
    histories, lengths = batch["item_id_list"], batch["item_length"]
    start = model.sequence.norm(model.items(histories) + model.sequence.positions.weight)
    expected = model.gather_indexes(
        stock(start, model.get_attention_mask(histories, bidirectional=True))[-1], lengths - 1
    )
    assert_close(model.sequence(model.items.weight, histories, lengths), expected, atol=1e-4, rtol=1e-4)


def test_dropout_keeps_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(301, 333), 0.3, True)
    assert ((dropped == 0).float().mean(), dropped.mean()) == pytest.approx((0.3, 1), abs=0.01)


@pytest.mark.parametrize("settings", [{"weight_mean": 0.1}, {"train_batch_size": 1}])
def test_a_finite_loss_and_gradient(settings):
    trainer, train, *_ = build("DCRec", walks(), **settings)
    for batch, _ in zip(train, range(8), strict=False):
        (loss := trainer.model.calculate_loss(batch)).backward()
        assert loss.isfinite()
        assert all(parameter.grad.isfinite().all() for parameter in trainer.model.parameters())


@pytest.mark.parametrize(
    ("switch", "gone"),
    [("use_user_contrast", "user contrast"), ("use_item_contrast", "item contrast"), ("use_conformity", "kl")],
)
def test_each_switch_changes_training(switch, gone):
    full, without = (trained("DCRec", walks(), epochs=1, **{switch: on})[0] for on in (True, False))
    assert full.history[0]["losses"].keys() - without.history[0]["losses"].keys() == {gone}
    assert not same_weights(full.model, without.model)


def test_histories_end_just_before_their_targets():
    _, train, valid, test = build("DCRec", walks(), MAX_ITEM_LIST_LENGTH=4)
    for table, count in ((train.dataset.inter_feat, 1000), (valid.queries, 200), (test.queries, 200)):
        step = np.array([-1, *(int(item[1:]) for item in test.dataset.rows.item_ids[1:])])
        assert len(table) == count
        assert (
            (step[table["item_id"]] - step[last_items(table["item_id_list"], table["item_length"])]) % 60 == 1
        ).all()
        assert ((table["item_id_list"] > 0).sum(1) == table["item_length"]).all()


def sequences(*rows):
    return pd.DataFrame(rows, columns=["session_id", "item_id_list", "item_id"])


def test_already_split_sequence_files():
    train = sequences(("1", "a b", "c"), ("1", "a", "b"), ("2", "c", "a"))
    data = write_parts("d", train=train, test=sequences(("1", "a b c", "d"), ("2", "c a", "b"), ("3", "d c", "a")))
    _, train, valid, test = build("DCRec", data)
    assert pairs(train.dataset.rows, Part.TRAIN) == {("1", "a"), ("1", "b"), ("2", "c")}
    assert (valid.queries["item_id_list"][:, :3].tolist(), valid.queries["item_id"].tolist()) == (
        [[1, 2, 0], [3, 0, 0]],
        [3, 1],
    )
    assert test.queries["item_id_list"][:, :3].tolist() == [[1, 2, 3], [3, 1, 0], [4, 3, 0]]
    assert test.hidden[[3]].indices.tolist() == [3, 4]


@pytest.mark.parametrize(("users", "share", "expected"), [(50, 0.1, 50), (3000, 0.1, 2000), (3000, 0.9, 2700)])
def test_validation_takes_the_last_event_of_some_users(users, share, expected):
    user, time = np.r_[np.repeat(np.arange(users), 3), users], np.r_[np.tile([1, 3, 2], users), 9]
    cut = last_event_cut(user, time, share, np.random.default_rng(0))
    assert len(np.unique(user[cut])) == len(cut) == expected
    assert (time[cut] == 3).all()


def test_data_with_no_order_is_refused(clicks):
    for data in (clicks.drop(columns="timestamp"), clicks.assign(timestamp=0)):
        with pytest.raises(InputError, match="DCRec needs the order of events"):
            build("DCRec", data)


def test_sampled_ranking_and_groups():
    result = recbole_debias.run("DCRec", planted(groups=3), epochs=1, **QUICK)
    sampled = recbole_debias.evaluate(result["output"], eval_args={"mode": "pop20"})
    assert sampled["recall@20"] > max(0.9, result["test_result"]["recall@20"])
    assert recbole_debias.evaluate(result["output"], eval_args={"mode": "last20"}) != sampled
    by_length, by_count = (result["test_groups"][name] for name in ("history_length", "target_popularity"))
    assert [(group["from"], group["queries"]) for group in by_length] == [(11, 240)]
    assert [group["queries"] for group in by_count] == [48] * 5
    assert np.mean([group["recall@20"] for group in by_count]) == pytest.approx(
        result["test_result"]["recall@20"], abs=1e-4
    )
