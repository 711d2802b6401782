import numpy as np
import pandas as pd
import pytest
import torch
from helpers import build, trained, write_parts
from recbole.config import Config as RecBoleConfig
from recbole.data import create_dataset, data_preparation
from recbole.trainer import Trainer as RecBoleTrainer
from scipy.sparse import csr_array

import recbole_debias
from recbole_debias import InputError
from recbole_debias.evaluator import bias
from recbole_debias.evaluator.lists import Lists, rank
from recbole_debias.evaluator.metrics import report

STOCK = [
    "Recall",
    "MRR",
    "NDCG",
    "Hit",
    "Precision",
    "MAP",
    "ItemCoverage",
    "AveragePopularity",
    "GiniIndex",
    "ShannonEntropy",
]


def matrix(*rows, items=6):
    return csr_array(np.array([np.isin(np.arange(items), row) for row in rows], np.float32))


# Items 1 and 2 hold 80% of the training rows, so they are the head. User 1 has item 1, user 2 has items 2 and 3.
LISTS = Lists(
    np.array([[2, 4], [4, 5]]),
    np.array([1, 2]),
    matrix([2, 3], [1, 5]),
    matrix([], [1], [2, 3]),
    np.array([0, 10, 6, 2, 1, 1]),
    0.8,
)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (bias.average_popularity, (3.5 + 1) / 2),
        (bias.tail_share, (0.5 + 1) / 2),
        (bias.coverage, 3 / 5),
        (bias.exposure_gini, (0 * 1 + 2 * 1 + 4 * 2) / (5 * 4)),  # Counts 0, 0, 1, 1, 2.
        (bias.ranking_parity, 0.05 / 0.55),  # 1 of 2 head chances, 3 of 5 tail chances.
        (bias.equal_opportunity, 0),  # 1 of 2 in each group.
        (bias.head_recall, (1 + 0) / 2),
        (bias.tail_recall, (0 + 1) / 2),
        (bias.bestseller_overlap, (1 / 3 + 1 / 3) / 2),  # Against {2, 3} and {1, 4}.
    ],
)
def test_bias_metrics_by_hand(metric, expected):
    assert metric(LISTS, 2) == pytest.approx(expected)


def test_bias_metrics_at_one():
    assert [
        metric(LISTS, 1) for metric in (bias.equal_opportunity, bias.bestseller_overlap, bias.average_popularity)
    ] == pytest.approx([1, 0.5, 3.5])


@pytest.mark.parametrize(("model", "settings"), [("DTDN", {}), ("Vanilla", {}), ("MACR", {}), ("BPR", {})])
def test_our_ranking_gives_the_metrics_of_recboles_stock_evaluation(clicks, model, settings):
    """RecBole reads the same files with its own data set, loaders and trainer; only the scores are ours."""
    recbole_debias.split(clicks, "d")
    ours, test = trained(model, "d", epochs=2, metrics=STOCK, metric_decimal_place=6, **settings)
    stock = {"data_path": ".", "benchmark_filename": ["train", "valid", "test"], "metrics": STOCK, "topk": [10, 20, 50]}
    config = RecBoleConfig("BPR", "d", None, stock | {"metric_decimal_place": 6, "gpu_id": ""})
    dataset = create_dataset(config)
    train_data, _, test_data = data_preparation(config, dataset)
    user, item = (
        torch.from_numpy(test.dataset.token2id(field, list(dataset.field2id_token[field])))
        for field in ("user_id", "item_id")
    )

    class Renumbered(torch.nn.Linear):
        def full_sort_predict(self, interaction):
            interaction["user_id"] = user[interaction["user_id"]]
            return ours.model.full_sort_predict(interaction).view(-1, len(item))[:, item]

    trainer = RecBoleTrainer(config, Renumbered(1, 1))
    trainer.eval_collector.data_collect(train_data)
    assert ours.evaluate(test) == pytest.approx(dict(trainer.evaluate(test_data, load_best_model=False)), abs=2e-6)


def test_recboles_trainer_can_use_our_loaders(clicks):
    ours, test = trained("DTDN", clicks, epochs=2, metrics=["Recall", "NDCG"])
    assert ours.evaluate(test) == pytest.approx(
        dict(RecBoleTrainer(ours.config, ours.model).evaluate(test, False)), abs=1e-4
    )


def scored_alphabetically(data, **settings):
    """Test metrics when earlier letters score higher."""
    test = build("Vanilla", data, topk=[1, 2], valid_metric="Recall@1", **settings)[3]
    scores = -torch.arange(test.dataset.item_num).float()
    return report(rank([lambda queries: scores.repeat(len(queries), 1)], test, max(test.config["topk"]))[0], test)


def test_dices_protocol_keeps_validation_items_and_counts_every_user():
    data = write_parts("d", train=[("1", "a"), ("2", "d")], valid=[("1", "b")], test=[("1", "c")])
    assert scored_alphabetically(data)["recall@1"] == 1
    as_dice = scored_alphabetically(data, eval_args={"protocol": "dice"})
    assert (as_dice["recall@1"], as_dice["recall@2"]) == (0, 0.5)


def test_ranking_only_what_was_shown(clicks):
    def rated(*rows):
        return pd.DataFrame([tuple(row) for row in rows], columns=["user_id", "item_id", "rating"])

    data = write_parts(
        "d", train=rated("1a5", "2b5", "2c5"), valid=rated("2a5"), test=rated("1d1", "1e5", "1f2", "2d1")
    )
    assert scored_alphabetically(data)["recall@2"] == 0
    shown = scored_alphabetically(data, eval_args={"mode": "shown"})
    assert (shown["recall@1"], shown["recall@2"]) == (0, 1)
    with pytest.raises(InputError, match="likes and dislikes"):
        build("Vanilla", clicks, eval_args={"mode": "shown"})


@pytest.mark.parametrize("mode", ["uni3", "pop3"])
def test_sampled_candidates_hold_the_targets_and_nothing_hidden(clicks, mode):
    test = build("Vanilla", clicks, eval_args={"mode": mode})[3]
    candidates, targets = test.candidates.toarray() > 0, test.targets.toarray() > 0
    assert candidates[targets].all()
    assert not (candidates & (test.hidden[test.users].toarray() > 0)).any()
    assert 3.5 * targets.sum() < candidates.sum() <= 4 * targets.sum()


def test_k_above_the_number_of_items(clicks):
    trainer, test = trained("Vanilla", clicks, epochs=1, topk=[500])
    result = trainer.evaluate(test)
    assert (result["recall@500"], result["coverage@500"], result["iou@500"]) == (1, 1, 1)
    assert np.isfinite(list(result.values())).all()
