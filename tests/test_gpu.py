"""A second device against the CPU: CUDA where there is one, and else a simulated one, in a process of its own."""

import os
import subprocess
import sys

import pandas as pd
import pytest
import simulated_device
import torch
from helpers import DAY, ON_BACKBONES, QUICK, START, build, shop, walks

import recbole_debias
from recbole_debias import EmbeddingModel, registry
from recbole_debias.config import Config
from recbole_debias.kernels.runtime import array
from recbole_debias.model.parts import item_links
from recbole_debias.trainer.base import BaseTrainer

IS_SIMULATED = "SIMULATE_A_DEVICE" in os.environ
if IS_SIMULATED:
    DEVICE, CPU = simulated_device.install(), torch.device("cpu")
    Config._device = lambda config: DEVICE if config.settings["use_gpu"] else CPU
HAS_DEVICE = IS_SIMULATED or torch.cuda.is_available()
on_device = pytest.mark.skipif(not HAS_DEVICE, reason="runs in the process that simulates a device")

SHORT = QUICK | {"use_gpu": True, "epochs": 1, "dial": False}
FEW_STEPS = {"train_batch_size": 2048, "embedding_size": 8}
PRIOR = {"item_prior": "ease", "ease_reg": 50, "ease_discount": 0.2, "prior_weight": 1}
WITHOUT_BACKBONE = [(name, {}) for name in registry.models.shipped if name not in dict(ON_BACKBONES)]
STOCK = [(name, {}) for name in ("BPR", "Pop", "SASRec")]
VARIANTS = [
    ("Vanilla", {"hardness": 4, "learner": "dense_adam", "clip_grad_norm": {"max_norm": 1}}),
    ("Vanilla", {"train_neg_sample_args": {"dynamic": True, "candidate_num": 2}, "eval_args": {"mode": "uni10"}}),
    ("DICE", {"dis_loss": "L1"}),
]


@pytest.mark.skipif(HAS_DEVICE, reason="the tests below run in this process")
def test_all_of_this_file_passes_on_a_simulated_device():
    command = [sys.executable, "-m", "pytest", __file__, "--tb=short", "-p", "no:cacheprovider"]
    done = subprocess.run(command, env=os.environ | {"SIMULATE_A_DEVICE": "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed, 2 skipped" in done.stdout


def assert_serves_as_on_the_cpu(folder, **settings):
    """Scores are compared, since rounding may swap two items."""
    runs = [recbole_debias.load(folder, use_gpu=use_gpu, **settings) for use_gpu in (True, False)]
    assert [run.config.device.type == "cpu" for run in runs] == [False, True]
    takes_history = runs[0].config.is_own_model or runs[0].config.is_sequential
    request = {"history": {"new": ["i1", "i7"]} if takes_history else None, "blocked": ["i2"]}
    answers = [run.recommend(["u1", "u2", "new", "nobody"], **request)["score"] for run in runs]
    pd.testing.assert_series_equal(*answers, atol=0.01, rtol=0.01)
    if runs[0].config.model != "Pop":
        pd.testing.assert_series_equal(*(run.similar("i1")["score"] for run in runs), atol=0.01, rtol=0.01)
    return runs


@on_device
@pytest.mark.parametrize(("model", "settings"), [*ON_BACKBONES, *WITHOUT_BACKBONE, *STOCK, *VARIANTS], ids=str)
def test_a_model_trains_there_and_serves_as_on_the_cpu(model, settings):
    data = walks(users=60) if Config(model).is_sequential else shop(users=150, items=100, orders=2500)
    settings = settings | (FEW_STEPS if model in dict(ON_BACKBONES) else {})
    result = recbole_debias.run(model, data, **SHORT | settings)
    assert_serves_as_on_the_cpu(result["output"])


@on_device
def test_it_learns_as_the_cpu_does(clicks):
    settings = SHORT | {"epochs": 4, "item_prior": "none", "steps_per_epoch": 8}
    there, here = (recbole_debias.run("DTDN", clicks, **settings | {"use_gpu": use_gpu}) for use_gpu in (True, False))
    assert there["test_result"]["recall@20"] == pytest.approx(here["test_result"]["recall@20"], abs=0.1)
    assert there["test_result"]["recall@20"] > 0.5


@on_device
@pytest.mark.parametrize(("model", "most_dense"), [("DTDN", 10), ("DTDN", 1000), ("PopEASE", 10), ("BPR", 1000)])
def test_every_step_of_a_shops_job_runs_there(monkeypatch, model, most_dense):
    monkeypatch.setattr(item_links, "MOST_DENSE_ITEMS", most_dense)
    whole = SHORT | {"dial": True, "references": True, "refit": True, "accuracy_budget": 0.2}
    result = recbole_debias.run(model, shop(), output="run", **whole | (PRIOR | FEW_STEPS if model == "DTDN" else {}))
    assert result["split_method"].startswith("TS")
    there, here = assert_serves_as_on_the_cpu("run", accuracy_budget=0.4, blocked=["i5"])
    assert there.evaluate() == pytest.approx(here.evaluate(), rel=0.05, abs=0.02)
    assert recbole_debias.evaluate("run")["recall@20"] == pytest.approx(result["test_result"]["recall@20"], abs=0.01)
    if model == "DTDN":
        assert there.vectors().items == pytest.approx(here.vectors().items, abs=0.01)
    later = pd.DataFrame({"user_id": ["a", "u1"], "item_id": "fresh", "timestamp": START + 101 * DAY})
    recbole_debias.update("run", pd.concat([shop(), later]), output="next", threads=1)
    assert_serves_as_on_the_cpu("next")


@on_device
@pytest.mark.parametrize(("model", "settings"), [("DTDN", {"item_prior": "none"} | FEW_STEPS), ("BPR", {})])
@pytest.mark.parametrize("resumes_there", [True, False])
def test_an_interrupted_run_resumes_on_either_device(clicks, monkeypatch, model, settings, resumes_there):
    settings, end_epoch = SHORT | settings | {"epochs": 2, "output": "run"}, BaseTrainer._end_epoch

    def end_and_interrupt(trainer, *args, **kwargs):
        end_epoch(trainer, *args, **kwargs)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(BaseTrainer, "_end_epoch", end_and_interrupt)
        recbole_debias.run(model, clicks, **settings)
    resumed = recbole_debias.run(model, clicks, resume=True, **settings | {"use_gpu": resumes_there})
    assert [entry["epoch"] for entry in resumed["history"]] == [0, 1]
    if resumes_there:
        unbroken = recbole_debias.run(model, clicks, **settings | {"output": "unbroken"})
        assert resumed["history"][1]["losses"] == pytest.approx(unbroken["history"][1]["losses"], rel=1e-4)


@on_device
def test_a_cluster_gets_a_model_that_is_on_the_cpu(clicks, monkeypatch):
    def here_instead(address, work, blocks):
        assert work._work.routes.model.popularity.is_cpu
        return map(work, blocks)

    monkeypatch.setattr("recbole_debias.serving.recommending.map_on_cluster", here_instead)
    folder = recbole_debias.run("Vanilla", clicks, **SHORT | FEW_STEPS)["output"]
    lists = recbole_debias.load(folder, blocked=["i1"]).recommend(ray_address="127.0.0.1:9")
    assert lists.equals(recbole_debias.load(folder, blocked=["i1"], use_gpu=False).recommend())


@on_device
def test_batches_and_negatives_stay_on_the_device(clicks):
    batch = next(iter(build("DTDN", clicks, use_gpu=True)[1]))
    assert not any(batch[field].is_cpu for field in batch)


@on_device
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda margins: margins * torch.ones(margins.shape), "same device"),
        (lambda margins: torch.ones(2)[(margins > 0).long()] * margins.cpu(), "device"),
        (lambda margins: margins * float(margins.detach().numpy().mean()), "to numpy"),
        (lambda margins: margins * float(array(margins).mean()), "to numpy"),
    ],
    ids=["a CPU tensor", "a CPU table", "numpy", "a kernel"],
)
def test_a_model_that_mixes_devices_fails_there_and_not_on_the_cpu(clicks, mistake, message):
    class Mixed(EmbeddingModel):
        def losses(self, batch):
            return -mistake(batch.margins()).mean()

    recbole_debias.run(Mixed, clicks, **SHORT | FEW_STEPS | {"use_gpu": False})
    with pytest.raises((RuntimeError, TypeError), match=message):
        recbole_debias.run(Mixed, clicks, **SHORT | FEW_STEPS)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_run_opens_where_there_is_no_gpu(clicks):
    recbole_debias.run("DTDN", clicks, output="run", item_prior="none", **SHORT | FEW_STEPS)
    command = [sys.executable, "-m", "recbole_debias", "recommend", "run", "--users=u1"]
    assert len(subprocess.check_output(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}).splitlines()) == 21
