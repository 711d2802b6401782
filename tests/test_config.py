import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from helpers import INTERVENED, QUICK, ROOT

import recbole_debias
from recbole_debias import InputError
from recbole_debias.config import Config
from recbole_debias.settings.files import RECBOLE, shipped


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
        ({"repeatable": True}, "'repeatable' can only be false"),
        ({"model": "SASRec", "repeatable": False}, "'repeatable' can only be true"),
        ({"neg_sampling": {"uniform": 1}}, "Write train_neg_sample_args"),
        ({"alias_of_item_id": ["related_item"]}, "history column"),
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


@pytest.mark.parametrize("model", [*shipped("model"), "BPR", "SASRec", "DMF", "ConvNCF"])
def test_settings_rebuild_the_same_config(model):
    settings = Config(model).settings
    assert Config(model, config_dict=settings).settings == settings


@pytest.mark.parametrize("name", [name for name in shipped("settings") if name.startswith("paper-")])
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


def test_files_for_different_models_are_not_merged():
    Path("a.yaml").write_text("model: PopNeg\ntrain_neg_sample_args: {distribution: popularity}")
    Path("b.yaml").write_text("model: Vanilla")
    for model in (None, "Vanilla"):
        with pytest.raises(InputError, match="a.yaml names PopNeg, b.yaml names Vanilla"):
            Config(model, config_file_list=["a.yaml", "b.yaml"])
    assert Config(config_file_list=["b.yaml", "paper-vanilla"])["model"] == "Vanilla"


def test_the_home_folder_is_expanded(monkeypatch, tmp_path):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    Path("a.yaml").write_text("checkpoint_dir: ~/runs")
    assert Path(Config(config_file_list="~/a.yaml")["checkpoint_dir"]) == tmp_path / "runs"


@pytest.mark.parametrize("part", ["valid", "test"])
def test_one_parts_mode_stands_for_both_as_in_recbole(part):
    modes = Config(config_dict={"eval_args": {"mode": {part: "uni100"}}})["eval_args"]["mode"]
    assert modes == {"valid": "uni100", "test": "uni100"}


def test_ordinary_recbole_settings_are_taken():
    assert Config("BPR", "ml-100k", RECBOLE / "properties/dataset/ml-100k.yaml")["threshold"] is None
    sessions = {"neg_sampling": None, "alias_of_item_id": ["item_id_list"], "repeatable": True, "RATING_FIELD": "~"}
    assert Config("SASRec", config_dict=sessions)["RATING_FIELD"] is None
    assert Config("LightGCN", config_dict={"require_pow": True})["require_pow"] is True
    assert Config(config_dict={"epochs": "010"})["epochs"] == 10


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        ("Vanilla", INTERVENED | {"eval_args.order": "TO"}, "order TO does not apply to the IS split"),
        ("Vanilla", {"eval_args.quota": 2}, "quota belongs to the MACR split"),
        ("Vanilla", {"eval_args": {"split": {"RS": [8, 1, 1]}, "cap": 0.5}}, "cap belongs"),
        ("Vanilla", {"learner": "sgd", "betas": [0.5, 0.9]}, "'betas' belongs"),
        ("SASRec", {"eval_args.order": "RO"}, "must be TO"),
        ("SASRec", {"train_neg_sample_args.sample_num": 1}, "draws no negatives"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(clicks, model, given, message):
    with pytest.raises(InputError, match=message):
        recbole_debias.run(model, clicks, config_dict=given, epochs=1, **QUICK)
    assert list(Path().iterdir()) == []


def test_a_flag_for_a_part_that_is_off_is_named(clicks, caplog):
    recbole_debias.run("Vanilla", clicks, saved=False, epochs=1, n_layers=3, **QUICK)
    assert "'n_layers' has no effect in this run: it needs --backbone=LightGCN" in caplog.text


def test_a_stored_run_opens_with_a_setting_that_is_now_refused():
    folder = Path(shutil.copytree(ROOT / "tests/stored/format-1", "run"))
    record = json.loads((folder / "run.json").read_text())
    record["settings"]["eval_args"] |= {"order": "TO", "quota": 3}
    (folder / "run.json").write_text(json.dumps(record))
    run = recbole_debias.load(folder)
    assert run.evaluate() == run.result["test_result"]


@pytest.mark.parametrize(("key", "value"), [("weight_decay", 0.5), ("backbone", "LightGCN"), ("eval_args.cap", "0.5")])
def test_assigning_a_setting_equals_building_with_it(key, value):
    config, built = Config("Vanilla"), Config("Vanilla", config_dict={key: value})
    config[key] = value
    for bad_key, bad_value in [("epochs", 0), ("learning_rte", 1), ("model", "DICE"), ("train_neg_sample_args", None)]:
        with pytest.raises(InputError, match=bad_key):
            config[bad_key] = bad_value
    assert (config.settings, config.final_config_dict) == (built.settings, built.final_config_dict)


def nested_aliases(levels, width):
    lines = [f"k{n + 1}: &k{n + 1} [{', '.join([f'*k{n}'] * width)}]" for n in range(levels)]
    return "{" + ", ".join(["k0: &k0 x", *lines]) + "}"


PAST_A_LIMIT = {
    "100,000 values": nested_aliases(6, 10),
    "32 levels": "{topk: " + "[" * 3000 + "]" * 3000 + "}",
    "deeper than": nested_aliases(40, 1),
    "alias inside": "{topk: &a [*a]}",
    "1,000,000 bytes": "#" * 1_000_001,
    "bytes, with aliases": "{a: &a " + "x" * 10_000 + ", b: [" + "*a, " * 200 + "]}",
    "100 digits": "{seed: 0x" + "f" * 5000 + "}",
}


@pytest.mark.parametrize("message", PAST_A_LIMIT)
def test_yaml_past_a_limit_is_refused_in_a_file_and_in_a_flag(message):
    Path("a.yaml").write_text(PAST_A_LIMIT[message])
    with pytest.raises(InputError, match=f"a.yaml .*{message}"):
        Config(config_file_list="a.yaml")
    with pytest.raises(InputError, match=f"'topk' .*{message}"):
        Config(config_dict={"topk": PAST_A_LIMIT[message]})


def test_ordinary_aliases_are_read_and_a_wrong_tag_is_named():
    Path("a.yaml").write_text("epochs: &n 7\nstopping_step: *n\neval_args: {<<: {cap: 0.5}}")
    config = Config(config_file_list="a.yaml")
    assert (config["stopping_step"], config["eval_args"]["cap"]) == (7, 0.5)
    Path("a.yaml").write_text("shuffle: !!bool maybe")
    with pytest.raises(InputError, match="not valid YAML"):
        Config(config_file_list="a.yaml")
