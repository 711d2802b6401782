"""A search on a Ray cluster of two nodes on loopback, one of which dies."""

import subprocess
import sys

import pandas as pd

LOSES_A_NODE = """
import os, sys
from recbole_debias.experiment.ray_runtime import loopback_only

os.environ["RAY_USAGE_STATS_REPORT_URL"] = "http://127.0.0.1:9"
with loopback_only():
    import recbole_debias
    from ray.cluster_utils import Cluster
    from recbole_debias.trainer.study_folder import StudyFolder

    node = {"num_cpus": 1, "num_gpus": 0, "resources": {"TPU": 0}, "object_store_memory": 10**8}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        doomed, save = [cluster.add_node(**node)], StudyFolder.save

        def save_then_kill(self):
            save(self)
            if self.state["entries"] and doomed:
                cluster.remove_node(doomed.pop(), allow_graceful=False)

        StudyFolder.save = save_then_kill
        settings = {"ray_address": cluster.address, "output": "t", "epochs": 8, "stopping_step": 8, "use_gpu": False}
        recbole_debias.tune("Vanilla", sys.argv[1], search="random", trials=5, asha=False, **settings)
        assert not doomed
    finally:
        cluster.shutdown()
"""


def test_a_search_outlives_a_node(clicks_file):
    done = subprocess.run(
        [sys.executable, "-c", LOSES_A_NODE, clicks_file], capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stderr
    assert list(pd.read_csv("t/summary.csv")["status"]) == ["finished"] * 5
