"""What a model can see, and which trainer it gets."""

import gc
import types

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import GENERAL, build, same_weights, shop, trained, walks

from recbole_debias import InputError, registry
from recbole_debias.config import Config
from recbole_debias.data import Dataset
from recbole_debias.data.rows import Part, Rows
from recbole_debias.model.methods.vanilla import Vanilla
from recbole_debias.model.parts.losses import log_loss
from recbole_debias.trainer import DebiasTrainer
from recbole_debias.trainer.fast import FastTrainer
from recbole_debias.trainer.stock import StockTrainer


def reachable_from(start):
    """Every object that `start` holds, through attributes, containers and closures, but not through any globals."""
    found, waiting = {}, [start]
    while waiting:
        one = waiting.pop()
        if id(one) in found or isinstance(one, type | types.ModuleType):
            continue
        found[id(one)] = one
        if isinstance(one, types.FunctionType):
            waiting += one.__closure__ or []
        elif isinstance(one, np.ndarray):
            waiting.append(one.base)
        else:
            waiting += gc.get_referents(one)
    return found


@pytest.mark.parametrize(
    ("model", "settings"),
    [*((name, {}) for name in [*GENERAL, "DCRec"]), ("DTDN", {"item_prior": "ease"})],
    ids=str,
)
def test_a_trained_model_holds_no_held_out_row(model, settings):
    data = walks(users=40) if model == "DCRec" else shop(users=60, items=50, orders=900)
    by_time = {} if model == "DCRec" else {"eval_args.split": {"TS": [0.8, 0.1, 0.1]}}
    trainer, test = trained(model, data, epochs=1, **by_time, **settings)
    rows, held = test.dataset.rows, reachable_from(trainer.model)
    assert not [one for one in held.values() if isinstance(one, Config | Dataset | pd.DataFrame)]
    assert not [name for name, column in rows.arrays().items() if id(column) in held]
    for table in (one for one in held.values() if isinstance(one, Rows)):
        assert set(table.part) == {Part.TRAIN}
        assert table.latest is None or np.nanmax(table.latest) == np.nanmax(rows.latest[:, Part.TRAIN])
    assert trainer.model.rows.train.nnz == rows.likes(Part.TRAIN).sum()


def test_a_constructor_of_an_outside_model_gets_training_rows_only(clicks, monkeypatch):
    monkeypatch.setattr(registry.models, "_loaded", {})

    class Curious(Vanilla):
        def __init__(self, config, dataset):
            super().__init__(config, dataset)
            self.parts, self.likes = set(dataset.rows.part), dataset.inter_matrix().nnz

    trainer, _ = trained(Curious, clicks, epochs=1)
    assert (trainer.model.parts, trainer.model.likes) == ({Part.TRAIN}, trainer.model.rows.train.nnz)
    assert same_weights(trainer.model, trained("Vanilla", clicks, epochs=1)[0].model)


def test_the_table_must_be_asked_for(clicks):
    with pytest.raises(AttributeError, match="needs_table"):
        build("Vanilla", clicks)[0].model.rows.table  # noqa: B018


def test_losses_may_be_one_tensor(clicks, monkeypatch):
    named, _ = trained("Vanilla", clicks, epochs=1)
    monkeypatch.setattr(Vanilla, "losses", lambda self, batch: log_loss(batch.margins()).mean())
    plain, _ = trained("Vanilla", clicks, epochs=1)
    assert same_weights(plain.model, named.model)
    assert plain.history[0]["losses"] == {"loss": named.history[0]["losses"]["bpr"]}


@pytest.mark.parametrize(
    "read",
    [lambda backbone: backbone.table[1:5], lambda backbone: backbone(torch.arange(1, 5))],
    ids=["table", "again"],
)
def test_a_loss_may_read_the_table_beside_its_batch(clicks, monkeypatch, read):
    def losses(self, batch):
        return log_loss(batch.margins()).mean() + (read(self.backbone) - 1).square().mean()

    monkeypatch.setattr(Vanilla, "losses", losses)
    ours, torchs = (
        trained("Vanilla", clicks, epochs=1, steps_per_epoch=5, learner=name)[0].model.backbone.table
        for name in ("adam", "dense_adam")
    )
    torch.testing.assert_close(ours, torchs, atol=1e-4, rtol=0)


def test_a_ranking_setting_must_list_values(clicks, monkeypatch):
    monkeypatch.setattr(Vanilla, "ranking_settings", ("init_scale",))
    with pytest.raises(InputError, match="'init_scale' is among the ranking_settings"):
        build("Vanilla", clicks)


def test_a_schedule_follows_epochs_that_are_assigned_after_the_model_is_built(clicks):
    first, train, valid, _ = build("MultBiW", clicks, epochs=30)
    first.config["epochs"] = 2
    DebiasTrainer(first.config, first.model).fit(train, valid, saved=False)
    assert same_weights(first.model, trained("MultBiW", clicks, epochs=2)[0].model)


@pytest.mark.parametrize(("model", "kind"), [("Vanilla", FastTrainer), ("BPR", StockTrainer)])
def test_a_subclass_of_the_trainer_takes_any_model(clicks, model, kind):
    epochs = []

    class Counting(DebiasTrainer):
        def _train_epoch(self, train_data, epoch_idx, loss_func=None, show_progress=False):
            epochs.append(epoch_idx)
            return super()._train_epoch(train_data, epoch_idx, loss_func, show_progress)

    built, train, valid, _ = build(model, clicks, epochs=2)
    trainer = Counting(built.config, built.model)
    trainer.fit(train, valid, saved=False)
    assert isinstance(trainer, kind) and epochs == [0, 1]
    assert same_weights(trainer.model, trained(model, clicks, epochs=2)[0].model)


@pytest.mark.parametrize(("average_epochs", "copies"), [(0, 2), (1, 3)])
def test_adam_keeps_an_average_only_if_it_is_asked_for(clicks, average_epochs, copies):
    trainer, _ = trained("Vanilla", clicks, epochs=1, average_epochs=average_epochs)
    [state] = trainer.optimizer.state_dict()["state"].values()
    assert sum(map(torch.numel, state.values())) == copies * trainer.model.backbone.table.numel()
