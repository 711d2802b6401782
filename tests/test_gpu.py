"""CUDA against the CPU."""

import os
import subprocess
import sys

import pytest
import torch
from helpers import ON_BACKBONES, build
from torch.testing import assert_close

import recbole_debias

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CASES = [*ON_BACKBONES, ("PopEASE", {}), ("DCRec", {}), ("DTDN", {"item_prior": "ease"}), ("BPR", {})]


@pytest.mark.parametrize(("model", "settings"), CASES, ids=str)
def test_a_gpu_run_learns_as_the_cpu_does_and_ranks_alike_on_it(clicks, model, settings):
    on_gpu, on_cpu = (
        recbole_debias.run(model, clicks, epochs=4, use_gpu=gpu, refit=False, **settings) for gpu in (True, False)
    )
    assert on_gpu["test_result"]["recall@20"] == pytest.approx(on_cpu["test_result"]["recall@20"], abs=0.1)
    here, there = (recbole_debias.load(on_gpu["output"], use_gpu=gpu) for gpu in (True, False))
    assert there.evaluate()["recall@20"] == pytest.approx(on_gpu["test_result"]["recall@20"], abs=0.005)
    history = None if model == "BPR" else {"new": ["i1", "i7"]}
    lists = [run.recommend(["u1", "new", "nobody"], history=history)["score"].to_numpy() for run in (here, there)]
    assert_close(*lists, atol=0.01, rtol=0.01)


def test_batches_and_negatives_stay_on_the_device(clicks):
    batch = next(iter(build("DTDN", clicks, use_gpu=True)[1]))
    assert all(batch[field].is_cuda for field in batch)


def test_a_gpu_run_opens_where_there_is_no_gpu(clicks):
    recbole_debias.run("DTDN", clicks, epochs=1, output="run")
    command = [sys.executable, "-m", "recbole_debias", "recommend", "run", "--users=u1"]
    assert len(subprocess.check_output(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}).splitlines()) == 21
