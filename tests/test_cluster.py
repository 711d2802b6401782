"""Rays on loopback: a private one, and a cluster of two nodes that the other tests share and that loses nodes."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch
from helpers import QUICK, same_weights, shop, walks

import recbole_debias
from recbole_debias import InputError
from recbole_debias.cluster import blocks
from recbole_debias.cluster.ray_runtime import loopback_only, private_home
from recbole_debias.guest import keeping_host_state
from recbole_debias.model.parts import item_links
from recbole_debias.serving import recommending, tables

NODE = {"num_cpus": 1, "num_gpus": 0, "resources": {"TPU": 0}, "object_store_memory": 10**8}
PRIOR = {"item_prior": "ease", "ease_reg": 50, "ease_discount": 0.2, "prior_weight": 1}

OUTSIDE_MODEL = """
import os, ray, time, torch
from recbole_debias import EmbeddingModel

NODES = os.path.abspath("nodes")  # It is worked out in the program, and travels with the class.


class Mine(EmbeddingModel):
    def setup(self):
        if ray.is_initialized() and ray.get_runtime_context().get_actor_id():  # In a trial.
            open(os.path.join(NODES, ray.get_runtime_context().get_node_id()), "w").close()
            deadline = time.monotonic() + 120  # Or one node could take all trials while the other starts.
            while len(os.listdir(NODES)) < 2 and time.monotonic() < deadline:
                time.sleep(0.1)

    def losses(self, batch):
        return torch.nn.functional.softplus(-batch.margins()).mean()
"""


TWO_SESSIONS = """
import os, torch, recbole_debias
from pathlib import Path
from recbole_debias.cluster import ray_runtime

home = Path.home()
ray_runtime.DEFAULT_THREADS, ray_runtime.free_memory = 1, lambda: 10**9  # A small container
torch.cuda.device_count = lambda: 2
torch.set_num_threads(4)
for gpu in (1, None):
    with recbole_debias.ray_session(gpu=gpu):
        import psutil, ray

        job = ray.remote(num_gpus=1)(lambda: (Path.home(), os.environ["CUDA_VISIBLE_DEVICES"]))
        home_of_job, gpu_of_job = ray.get(job.remote())
        assert Path.home() == home_of_job == home
        assert gpu_of_job in (["5"] if gpu else ["3", "5"])
        has = ray.cluster_resources()
        assert (has["CPU"], has["GPU"]) == (1, 1 if gpu else 2) and has["object_store_memory"] <= 3e8
        children = psutil.Process().children()
        [prober] = [one for one in children if any(word.endswith("dashboard.py") for word in one.cmdline())]
        for name in ("HOME", "USERPROFILE"):
            assert Path(prober.environ()[name], "ray_bootstrap_config.yaml").exists()
        os.environ["SET_WITHIN"] = "kept"
        if gpu is None:
            try:
                with recbole_debias.ray_session(gpu=1):
                    raise AssertionError("A running Ray cannot be confined to one GPU.")
            except recbole_debias.InputError:
                pass
    assert os.environ.pop("SET_WITHIN") == "kept"
"""


def test_a_private_ray_keeps_to_its_share_of_the_machine_and_leaves_the_home_and_no_folder():
    Path("home").mkdir()
    with tempfile.TemporaryDirectory() as scratch:  # Ray's sockets need a short path.
        environment = {"HOME": os.path.abspath("home"), "TMPDIR": scratch, "CUDA_VISIBLE_DEVICES": "3,5"}
        done = subprocess.run(
            [sys.executable, "-c", TWO_SESSIONS],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert done.returncode == 0, done.stderr
        assert os.listdir(scratch) == os.listdir("home") == []


@pytest.mark.parametrize("words", ["recommend no-run", "run --dataset=no.csv", "update no-run --dataset=no.csv"])
@pytest.mark.parametrize("address", ["127.0.0.1:{closed}", "ray://127.0.0.1:{closed}", "127.0.0.1", "127.0.0.1:x"])
def test_a_wrong_address_is_refused_at_once(command, words, address):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address, started = address.format(closed=unused.getsockname()[1]), time.monotonic()
        status, _, error = command(*words.split(), f"--ray_address={address}", "--output=out.csv")
    assert status == 1 and error.startswith(f"error: Cannot join Ray at {address}: ")
    assert time.monotonic() - started < 30 and os.listdir() == []


@pytest.fixture(scope="module")
def joined_cluster():
    with loopback_only(), pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as scratch:
        from ray.cluster_utils import Cluster

        patch.setenv("RAY_USAGE_STATS_REPORT_URL", "http://127.0.0.1:9")
        patch.setenv("RAY_TMPDIR", scratch)  # `Cluster` notes its address in this folder's `ray`, but does not make it.
        Path(scratch, "ray").mkdir()
        notices_soon = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}
        with private_home():
            head = {"num_gpus": 1, "include_dashboard": False, "temp_dir": scratch, "_system_config": notices_soon}
            cluster = Cluster(initialize_head=True, head_node_args=NODE | head)  # Ray takes our word for the GPU.
            patch.setenv("RAY_AUTH_TOKEN_PATH", str(Path.home() / ".ray" / "auth_token"))
        try:
            with recbole_debias.ray_session(cluster.address):  # Each new session would start new workers.
                yield cluster
        finally:
            cluster.shutdown()


@pytest.fixture
def cluster(joined_cluster):
    """With two nodes, whatever an earlier test has done to the second."""
    if not joined_cluster.worker_nodes:
        with private_home():
            joined_cluster.add_node(**NODE)
    return joined_cluster


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(tables, "_LINES_A_BLOCK", 1000)


@contextmanager
def losing_a_node(cluster, monkeypatch):
    """The second node is killed in the middle of its first block. The other one waits for that."""
    [doomed], mark, plain_map = cluster.worker_nodes, os.path.abspath("at-work"), blocks.map_on_cluster
    doomed_id = doomed.node_id

    def wait_for_mark():
        deadline = time.monotonic() + 120
        while not os.path.exists(mark):
            assert time.monotonic() < deadline, "The second node got no work."
            time.sleep(0.1)

    def held_up_map(address, work, items):
        def held_up(block):
            import ray

            if ray.get_runtime_context().get_node_id() == doomed_id:
                open(mark, "w").close()
                time.sleep(600)
            wait_for_mark()
            return work(block)

        return plain_map(address, held_up, items)

    with monkeypatch.context() as patch, ThreadPoolExecutor(1) as pool:
        for module in (blocks, recommending):
            patch.setattr(module, "map_on_cluster", held_up_map)
        killed = pool.submit(lambda: (wait_for_mark(), cluster.remove_node(doomed, allow_graceful=False)))
        yield
        killed.result()


def test_results_come_in_order_and_only_a_few_blocks_ahead(cluster):
    numbers = iter(range(100))
    results = blocks.map_on_cluster(cluster.address, lambda number: (number, os.getpid()), numbers)
    first, process = next(results)
    assert (first, next(numbers)) == (0, 4) and process != os.getpid()
    assert [number for number, _ in results] == [1, 2, 3, *range(5, 100)]


def test_a_worker_has_this_programs_threads_which_decide_how_scores_round(cluster):
    with keeping_host_state():
        torch.set_num_threads(3)
        assert list(blocks.map_on_cluster(cluster.address, lambda block: torch.get_num_threads(), [0])) == [3]


def test_an_error_in_a_block_is_raised_as_it_would_be_here(cluster):
    def refuse(block):
        raise InputError(f"Not {block}.")

    with pytest.raises(InputError, match=r"^Not 7\.$"):
        list(blocks.map_on_cluster(cluster.address, refuse, [7]))


def test_the_command_writes_the_same_file_and_only_the_flag_imports_ray(cluster):
    recbole_debias.run("DTDN", shop(), output="run", epochs=1, **QUICK | PRIOR)
    program = """
import sys
from recbole_debias.cli import main
words = ["recommend", "run", "--accuracy_budget=0.3"]
assert main([*words, "--output=here.csv"]) == 0 and "ray" not in sys.modules
assert main([*words, "--output=there.csv", "--ray_address", sys.argv[1]]) == 0 and "ray" in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", program, cluster.address], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert Path("here.csv").read_bytes() == Path("there.csv").read_bytes()


@pytest.mark.parametrize(
    ("model", "settings"),
    [("DTDN", PRIOR), ("PopEASE", {}), ("LightGCN", {"dial": True}), ("ItemKNN", {}), ("DCRec", {}), ("SASRec", {})],
)
def test_any_model_gives_the_same_lists_under_any_limits(cluster, small_blocks, model, settings):
    data = walks() if model in ("DCRec", "SASRec") else shop()
    folder = recbole_debias.run(model, data, epochs=1, **QUICK | settings)["output"]
    budget = 0.3 if model in ("DTDN", "PopEASE", "LightGCN") else None
    run = recbole_debias.load(folder, accuracy_budget=budget, candidates=[f"i{number}" for number in range(5, 300)])
    history = None if model in ("LightGCN", "ItemKNN") else {"new": ["i3", "i8"], "u1": ["i9"]}
    for request in ({}, {"users": [*run.rows.user_ids[1:], "new", "nobody"], "history": history, "blocked": ["i7"]}):
        there = run.recommend(**request, ray_address=cluster.address)
        pd.testing.assert_frame_equal(there, run.recommend(**request), check_exact=True)


def test_lists_of_an_outside_model_outlive_a_node(cluster, small_blocks, monkeypatch):
    Path("mine.py").write_text(OUTSIDE_MODEL)
    recbole_debias.run("mine.py:Mine", shop(), output="run", epochs=1, **QUICK)
    recbole_debias.recommend("run", "here.parquet", model="mine.py:Mine")
    with losing_a_node(cluster, monkeypatch):
        recbole_debias.recommend("run", "there.parquet", model="mine.py:Mine", ray_address=cluster.address)
    assert Path("here.parquet").read_bytes() == Path("there.parquet").read_bytes()


def test_a_run_solves_the_same_links_outlives_a_node_and_keeps_no_address(cluster, monkeypatch):
    monkeypatch.setattr(item_links, "MOST_DENSE_ITEMS", 10)
    settings = QUICK | {"references": True, "dial": False, "ease_reg": [10, 50]}
    here = recbole_debias.run("PopEASE", shop(), output="here", **settings)
    with losing_a_node(cluster, monkeypatch):
        there = recbole_debias.run("PopEASE", shop(), output="there", ray_address=cluster.address, **settings)
    assert here["references"] == there["references"]
    stored = [recbole_debias.load(name).folder.snapshot("measured").tensors for name in ("here", "there")]
    assert same_weights(*stored) and any("links/values" in name for name in stored[1])
    assert not any(cluster.address.encode() in path.read_bytes() for path in Path("there").iterdir())


def test_a_search_sends_an_outside_model_to_each_node_and_outlives_one(cluster, clicks_file, monkeypatch):
    import ray
    from ray.tune.execution.tune_controller import TuneController

    Path("nodes").mkdir()
    Path("only-here").mkdir()
    Path("only-here/outside.py").write_text(OUTSIDE_MODEL)
    monkeypatch.syspath_prepend("only-here")  # The nodes are running already, so neither has it on its path.
    from outside import Mine

    shutil.rmtree("only-here")
    [doomed], reset = cluster.worker_nodes, TuneController._schedule_trial_reset

    def kill_then_reset(self, trial, *args):
        """The worst moment: the node's worker is about to be reused, and Ray Tune would not retry that trial."""
        node = trial.temporary_state.ray_actor.__ray_call__.remote(lambda _: ray.get_runtime_context().get_node_id())
        if cluster.worker_nodes and ray.get(node) == doomed.node_id:
            cluster.remove_node(doomed, allow_graceful=False)
        reset(self, trial, *args)

    monkeypatch.setattr(TuneController, "_schedule_trial_reset", kill_then_reset)
    settings = {"ray_address": cluster.address, "output": "t", "epochs": 8, "stopping_step": 8, "use_gpu": False}
    recbole_debias.tune(Mine, clicks_file, search="random", trials=6, asha=False, **settings)
    assert list(pd.read_csv("t/summary.csv")["status"]) == ["finished"] * 6
    assert not cluster.worker_nodes


def test_a_worker_that_was_given_a_gpu_ends_with_its_job(joined_cluster, clicks_file):
    processes, driver = Path("processes").absolute(), os.getpid()
    processes.mkdir()

    class Noted(recbole_debias.EmbeddingModel):
        def losses(self, batch):
            if os.getpid() != driver:
                (processes / str(os.getpid())).touch()
            return -batch.margins().mean()

    settings = {"epochs": 1, "dial": False, "references": False, "refit": False}
    recbole_debias.tune(Noted, clicks_file, search="random", trials=2, ray_address=joined_cluster.address, **settings)
    workers = [int(path.name) for path in processes.iterdir()]
    assert len(workers) == 3  # Two trials, and the winner's run.
    deadline = time.monotonic() + 60
    while any(map(psutil.pid_exists, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.1)
