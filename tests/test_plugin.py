import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import QUICK, ROOT, trained, walks
from recbole.utils import get_model

import recbole_debias
from recbole_debias.settings.files import RECBOLE, aliases, shipped

RUN_RECBOLE = """
from recbole.quick_start import load_data_and_model, objective_function, run_recbole  # Before registering.
import recbole_debias
recbole_debias.register()
settings = {"epochs": 2, "use_gpu": False, "threads": 1}
stock = run_recbole(model="DTDN", dataset="ml-100k", config_dict=settings)
ours = recbole_debias.run("DTDN", "ml-100k", config_dict=settings, saved=False)
assert stock["test_result"] == ours["test_result"], (stock, ours)
import glob
[weights] = glob.glob("saved/DTDN-*/measured.safetensors")
assert load_data_and_model(weights)[0]["model"] == "DTDN"
bpr = {"model": "BPR", "dataset": "ml-100k", "epochs": 1, "gpu_id": "", "show_progress": False, "checkpoint_dir": "bpr"}
bpr |= {"user_inter_num_interval": "[20,25]", "data_path": "."}
assert run_recbole(config_dict=dict(bpr))["test_result"].keys() == objective_function(bpr)["test_result"].keys()
print("recall", stock["test_result"]["recall@20"])
"""


def test_recboles_own_entry_point_gives_our_result():
    class Trap:
        def __reduce__(self):
            return open, ("unpickled", "w")

    Path("saved").mkdir()
    for name in ("ml-100k-Dataset.pth", "ml-100k-for-DTDN-dataloader.pth"):
        Path("saved", name).write_bytes(pickle.dumps(Trap()))
    done = subprocess.run([sys.executable, "-c", RUN_RECBOLE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split("recall")[1].split()[0]) > 0.05
    assert not Path("unpickled").exists()


def test_importing_the_package_and_asking_for_help_load_nothing_heavy():
    code = "import sys, recbole_debias.cli; assert not {'torch', 'numpy', 'recbole'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert "--dataset" in subprocess.check_output([sys.executable, ROOT / "run_recbole_debias.py", "--help"], text=True)


def test_a_stock_sequential_model_leaves_anomaly_detection_off_and_ray_unloaded():
    code = "import torch, recbole_debias.config as c; c.Config('SASRec'); assert not torch.is_anomaly_enabled()"
    code += "; import sys; assert 'ray' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_no_recbole_name_is_shadowed():
    stock = {path.stem.lower() for path in (RECBOLE / "model").rglob("*.py")}
    assert not stock & {name.lower() for name in [*shipped("model"), *aliases()]}
    assert get_model("LightGCN").__module__ == "recbole.model.general_recommender.lightgcn"


@pytest.mark.parametrize("model", ["BPR", "LightGCN", "EASE", "MultiVAE", "NeuMF", "ItemKNN"])
def test_a_stock_model_runs_through_our_command_and_reloads(command, clicks_file, model):
    status, output, _ = command(
        "run",
        "-m",
        model,
        "-d",
        clicks_file,
        "--output=run",
        "--epochs=12",
        "--learning_rate=0.01",
        "--refit=false",
        "--train_batch_size=256",
    )
    run = recbole_debias.load("run")
    assert (status, "recall" in output) == (0, True)
    assert run.result["test_result"]["recall@20"] > 0.4  # A random list has about 0.18.
    assert run.evaluate() == run.result["test_result"]
    assert [path.name for path in Path().iterdir()] == ["run"]


def test_a_stock_sampler_counts_training_rows_only(clicks):
    from helpers import build

    _, train, *_ = build("BPR", clicks, train_neg_sample_args={"distribution": "popularity"})
    assert len(train._sampler._get_candidates_list()) == train.dataset.rows.train.nnz


def test_stock_sasrec_runs_on_dcrecs_split():
    settings = {"MAX_ITEM_LIST_LENGTH": 6, "train_batch_size": 64, "epochs": 4, "topk": [1], "learning_rate": 0.005}
    trainer, test = trained("SASRec", walks(), valid_metric="Recall@1", **settings)
    assert trainer.evaluate(test)["recall@1"] > 0.8


def test_the_command_reports_an_error_without_a_traceback(command):
    status, _, errors = command("run", "--learning_rte=1")
    assert (status, errors) == (1, "error: Unknown setting 'learning_rte'. Did you mean 'learning_rate'?\n")
    assert list(Path().iterdir()) == []


def test_the_command_prints_the_split_and_writes_the_contracts_result(command, clicks_file, caplog):
    status, _, _ = command(
        "run",
        "--dataset",
        clicks_file,
        "--epochs",
        "2",
        "--output=007",
        "--topk=5,20",
        "--eval_args.split={IS: [0.6, 0.1, 0.3]}",
    )
    result = recbole_debias.load("007").result
    assert status == 0
    assert "Split: IS [0.6, 0.1, 0.3]" in caplog.text
    assert f"1,728 rows, entropy {result['split']['train']['entropy']:.3f}" in caplog.text
    assert (result["format_version"], result["best_epoch"]) == (2, 1)
    assert result["best_valid_score"] == result["best_valid_result"]["recall@20"]
    assert {"recall@5", "hit@20", "ndcg@20", "arp@20"} <= result["test_result"].keys()
    assert [len(result["seconds"][key]) for key in ("epochs", "validations")] == [2, 2]
    assert "Read 2,880 rows" in Path("007/train.log").read_text()
    assert "\x1b" not in Path("007/train.log").read_text()


def test_without_saving_nothing_is_written_and_the_best_epoch_is_tested(clicks):
    settings = QUICK | {"learning_rate": 0.05, "topk": [5], "valid_metric": "NDCG@5"}
    long = recbole_debias.run("Vanilla", clicks, saved=False, epochs=30, **settings)
    assert long["best_epoch"] < len(long["history"]) - 1
    short = recbole_debias.run("Vanilla", clicks, saved=False, epochs=long["best_epoch"] + 1, **settings)
    assert long["test_result"] == short["test_result"]
    assert list(Path().iterdir()) == []
