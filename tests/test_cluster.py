"""Rays on loopback that a test needs for itself: a private one, and a cluster that loses a node."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

LOSES_A_NODE = """
import os, shutil, sys
from recbole_debias.cluster.ray_runtime import loopback_only, private_home

os.environ["RAY_USAGE_STATS_REPORT_URL"] = "http://127.0.0.1:9"
with loopback_only(), private_home():
    import recbole_debias
    from ray.cluster_utils import Cluster
    from recbole_debias.trainer.study_folder import StudyFolder

    node = {"num_cpus": 1, "num_gpus": 0, "resources": {"TPU": 0}, "object_store_memory": 10**8}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        doomed, save = [cluster.add_node(**node)], StudyFolder.save

        def save_then_kill(self):
            save(self)
            if self.state["entries"] and doomed and len(os.listdir("nodes")) == 2:
                cluster.remove_node(doomed.pop(), allow_graceful=False)

        StudyFolder.save = save_then_kill
        # The nodes are running already, so neither has this folder on its path.
        sys.path.insert(0, os.path.abspath("only-here"))
        from outside import Mine

        shutil.rmtree("only-here")
        settings = {"ray_address": cluster.address, "output": "t", "epochs": 8, "stopping_step": 8, "use_gpu": False}
        recbole_debias.tune(Mine, sys.argv[1], search="random", trials=5, asha=False, **settings)
        assert not doomed
    finally:
        cluster.shutdown()
"""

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


def test_a_search_sends_an_outside_model_to_each_node_and_outlives_one(clicks_file):
    Path("nodes").mkdir()
    Path("only-here").mkdir()
    Path("only-here/outside.py").write_text(OUTSIDE_MODEL)
    done = subprocess.run(
        [sys.executable, "-c", LOSES_A_NODE, clicks_file], capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stderr
    assert list(pd.read_csv("t/summary.csv")["status"]) == ["finished"] * 5
    assert len(os.listdir("nodes")) == 2
