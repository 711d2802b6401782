import os
import sys
from pathlib import Path

import pytest

from recbole_debias import InputError
from recbole_debias.config import Config
from recbole_debias.config.files import shipped


def test_precedence():
    Path("a.yaml").write_text("epochs: 5\nseed: 1\nlearning_rate: 1e-3\nthreshold: {rating: 2}")
    Path("b.yaml").write_text("epochs: 6\nseed: 2")
    config = Config("DTDN", "ml-100k", ["a.yaml", "b.yaml"], {"seed": 3})
    assert [config[key] for key in ("epochs", "seed", "learning_rate", "threshold")] == [6, 3, 0.001, {"rating": 2}]
    assert Config("DTDN", "ml-100k")["threshold"] == {"rating": 4}


@pytest.mark.parametrize(
    "given", [{"train_neg_sample_args": "{sample_num: 2}"}, {"train_neg_sample_args.sample_num": 2}]
)
def test_nested_settings_keep_the_models_own_sampler(given):
    args = Config("DTDN", config_dict=given)["train_neg_sample_args"]
    assert (args["distribution"], args["sample_num"]) == ("margin", 2)


def test_a_split_replaces_the_default_one():
    args = Config(config_dict={"eval_args": "{'split': {'RS':[0.8,0.1,0.1]}}"})["eval_args"]
    assert (args["split"], args["cap"]) == ({"RS": [0.8, 0.1, 0.1]}, 0.9)


def test_backbone_defaults():
    assert (Config("DTDN")["backbone"], Config("Vanilla")["backbone"]) == ("LightGCN", "MF")
    assert Config("DTDN", config_dict={"backbone": "MF"})["steps_per_epoch"] > Config("DTDN")["steps_per_epoch"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"learning_rte": 1}, "'learning_rte'. Did you mean 'learning_rate'"),
        ({"train_neg_sample_args": {"sample_nm": 1}}, "Did you mean 'sample_num'"),
        ({"train_neg_sample_args": {"distribution": "popular"}}, "Did you mean 'popularity'"),
        ({"train_neg_sample_args": {"uniform": 4}}, r"write \{distribution: uniform, sample_num: 4\}"),
        ({"train_neg_sample_args": None}, "DTDN needs train_neg_sample_args"),
        ({"backbone": "lightgcn"}, "Did you mean 'LightGCN'"),
        ({"model": "DTND"}, "Did you mean 'DTDN'"),
        ({"model": "bpr"}, "Did you mean 'BPR'"),
        ({"model": "DeepFM"}, "side information"),
        ({"metrics": ["Recal"]}, "Did you mean 'recall'"),
        ({"valid_metric": "Recall"}, "Recall@20"),
        ({"eval_args": {"split": {"ISS": [1, 1, 1]}}}, "Did you mean 'IS'"),
        ({"eval_args": {"split": {"IS": [0.7, 0, 0.3]}}}, "above 0"),
        ({"eval_args": {"mode": "ful"}}, "Did you mean 'full'"),
        ({"epochs": 0}, "'epochs'"),
        ({"epochs": "true"}, "'epochs'"),
        ({"learning_rate": ".nan"}, "'learning_rate'"),
        ({"user_inter_num_interval": "10"}, r"\[10,inf\)"),
        ({"dis_pen": 1}, "setting of .*DICE.*not of DTDN"),
        ({"save_dataset": True}, "not supported"),
        ({"resume": True}, "needs --output"),
        ({"model": "DICE", "dis_loss": "L3"}, "L1, L2, dcor"),
    ],
)
def test_a_mistake_is_named(given, message):
    with pytest.raises(InputError, match=message):
        Config(config_dict=given)


def test_no_setting_is_run_as_code():
    code = "open('ran', 'w')"
    assert Config(config_dict={"wandb_project": code})["wandb_project"] == code
    with pytest.raises(InputError):
        Config(config_dict={"epochs": code})
    Path("a.yaml").write_text("epochs: !!python/object/apply:open ['ran', 'w']")
    with pytest.raises(InputError, match="not valid YAML"):
        Config(config_file_list=["a.yaml"])
    assert not Path("ran").exists()


def test_the_process_is_left_alone(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["program", "--seed=5"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    assert Config()["seed"] == 2020
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "3"


@pytest.mark.parametrize("model", [*shipped("model"), "BPR", "SASRec"])
def test_settings_rebuild_the_same_config(model):
    settings = Config(model).settings
    assert Config(model, config_dict=settings).settings == settings


@pytest.mark.parametrize("name", [name for name in shipped("experiment") if name.startswith("paper-")])
def test_the_papers_settings_are_valid(name, caplog):
    assert Config(config_file_list=[name])["model"].lower() in name
    assert not caplog.text


def test_the_validation_metric_is_always_reported():
    config = Config(config_dict={"topk": 10, "metrics": "NDCG"})
    assert (config["topk"], config["metrics"]) == ([10, 20], ["NDCG", "Recall"])


@pytest.mark.parametrize(("name", "model"), [("BMSE", "IPS"), ("CausPref", "CausE")])
def test_borrowed_names_say_what_runs(name, model, caplog):
    assert Config(name)["model"] == model
    assert f"Running {model}" in caplog.text
