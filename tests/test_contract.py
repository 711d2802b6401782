"""What every registered model must do, on each backbone."""

import functools
import importlib
import inspect
import pkgutil

import numpy as np
import pytest
import torch
from helpers import EMBEDDING, ON_BACKBONES, SEQUENTIAL, build, same_weights, trained, write_parts
from recbole.utils import get_model

import recbole_debias
from recbole_debias.model.base import Model
from recbole_debias.testing import Case, ModelContract

NOT_HELD_TO_IT = ("Vanilla", "MF", *SEQUENTIAL)  # The first two do not debias, and these clicks have no order.
# On MF these lose to Vanilla on the planted conformity, as docs/models.md says. They are held to it on LightGCN.
WEAK_ON_MF = [(name, {"backbone": "MF"}) for name in ("BCLoss", "PAAC", "XSimGCL")]
CASES = [*ON_BACKBONES, ("PopEASE", {}), ("DTDN", {"item_prior": "ease"}), ("SLIST", {})]
CASES += [("DCRec", {"train_batch_size": 128, "item_prior": "slist"}), ("PlainTransformer", {"train_batch_size": 128})]


def test_every_model_in_the_source_has_a_case():
    """The cases come from the registry, so this looks for classes that are named as their modules."""
    in_source = set()
    for module in pkgutil.walk_packages(recbole_debias.model.__path__, "recbole_debias.model."):
        for name, found in inspect.getmembers(importlib.import_module(module.name), inspect.isclass):
            if issubclass(found, Model) and module.name.endswith(f".{name.lower()}"):
                in_source.add(name)
    assert {model for model, _ in CASES} == in_source


class TestOurModels(ModelContract):
    @classmethod
    def cases(cls):
        return [Case(*case) for case in CASES]


@pytest.mark.parametrize(("model", "settings"), ON_BACKBONES, ids=str)
def test_the_torch_forms_that_a_gpu_runs_train_as_the_primitives_do(monkeypatch, clicks, model, settings):
    monkeypatch.setattr("recbole_debias.trainer.fast.with_bfloat16_products", lambda function: function)

    def history():
        in_order = {"shuffle": False, "train_batch_size": 2000, "epochs": 2, "stopping_step": 2}
        return trained(model, clicks, **settings, **in_order)[0].history[-1]

    compiled = history()
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    plain = history()
    assert plain["losses"] == pytest.approx(compiled["losses"], rel=0.02, abs=3e-4)
    assert plain["valid"] == pytest.approx(compiled["valid"], abs=0.03)


def test_a_trained_model_gives_another_optimiser_a_dense_gradient(clicks):
    trainer, train, valid, _ = build("Vanilla", clicks, epochs=1)
    trainer.fit(train, valid, saved=False)
    trainer.model.train().calculate_loss(next(iter(train))).backward()
    assert trainer.model.backbone.table.grad.any()


@pytest.mark.parametrize("model", [name for name in EMBEDDING if name != "MultBiW"])
def test_a_step_large_enough_for_torch_to_use_threads_repeats(clicks, model):
    norms = {"reg_weight": 0.1} if "reg_weight" in get_model(model).Settings.model_fields else {}
    large = {"steps_per_epoch": 1, "train_neg_sample_args.sample_num": 64, "backbone": "MF", "threads": 2}
    first, *others = (trained(model, clicks, epochs=3, **large | norms)[0].model for _ in range(3))
    assert all(same_weights(first, other) for other in others)


@pytest.mark.parametrize("model", EMBEDDING)
def test_calculate_loss_takes_recboles_own_batches(clicks, model):
    """One negative a row, and a dense gradient for any optimiser."""
    trainer, train, *_ = build(model, clicks, learner="sgd")
    batch = next(iter(train))
    if "neg_item_id" in batch:
        batch["neg_item_id"] = batch["neg_item_id"][:, 0]
    trainer.model.calculate_loss(batch).backward()
    assert trainer.model.backbone.table.grad.abs().sum() > 0


@pytest.fixture(scope="module")
def conformists(tmp_path_factory):
    """Clicks follow interest times fame; the held-out rows follow interest alone."""
    rng = np.random.default_rng(0)
    interest = np.exp(rng.normal(size=(700, 3)) @ rng.normal(size=(3, 150)))
    interest /= interest.mean(0)
    fame = 1 / np.arange(1, 151) ** 1.2
    parts = {"train": [], "valid": [], "test": []}
    for user, liking in enumerate(interest):
        left = np.ones(150)
        for name, weight, count in (("train", liking * fame, 20), ("valid", liking, 3), ("test", liking, 5)):
            items = rng.choice(150, count, replace=False, p=weight * left / (weight * left).sum())
            left[items] = 0
            parts[name] += [(user, item) for item in items]
    return write_parts(tmp_path_factory.mktemp("data") / "conformists", **parts)


@pytest.fixture(scope="module")
def recall_of(conformists):
    @functools.cache
    def recall(model, **settings):
        trainer, test = trained(model, conformists, **settings)
        return trainer.evaluate(test)["recall@20"]

    return recall


@pytest.mark.parametrize(
    ("model", "settings"), [case for case in CASES if case[0] not in NOT_HELD_TO_IT and case not in WEAK_ON_MF], ids=str
)
def test_a_debiasing_method_beats_vanilla_where_conformity_was_planted(recall_of, model, settings):
    assert recall_of(model, **settings) > recall_of("Vanilla", backbone=settings.get("backbone", "LightGCN"))


@pytest.mark.parametrize("backbone", ["MF", "LightGCN"])
def test_mf_ips_beats_mf_by_its_weights_where_conformity_was_planted(recall_of, backbone):
    weighted = recall_of("MF_IPS", backbone=backbone)
    assert weighted > 1.1 * recall_of("MF", backbone=backbone)
    assert weighted > 1.1 * recall_of("MF_IPS", backbone=backbone, eta=0)
