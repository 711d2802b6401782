"""What users of Recbole-Debias rely on."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, write_parts
from recbole.trainer import HyperTuning
from recbole_debias_model import Bias

from recbole_debias import InputError
from recbole_debias.config import Config
from recbole_debias.data import create_dataset, data_preparation
from recbole_debias.model import debiased_recommender
from recbole_debias.model.abstract_recommender import DebiasedRecommender
from recbole_debias.quick_start import objective_function, run_recbole_debias
from recbole_debias.trainer import DebiasTrainer
from recbole_debias.utils import ModelType, get_model, get_trainer

THEIR_OVERALL = """
{gpu_id: '0', use_gpu: True, worker: 0, seed: 2020, state: INFO, reproducibility: True, data_path: dataset/,
 checkpoint_dir: saved, show_progress: False, shuffle: True, wandb_project: recbole_debias, epochs: 2,
 train_batch_size: 2048, learner: adam, learning_rate: 0.001, eval_step: 1, stopping_step: 10, weight_decay: 0,
 train_neg_sample_args: {distribution: uniform, sample_num: 1, alpha: 1.0, dynamic: False, candidate_num: 0},
 eval_args: {split: {'RS':[0.8,0.1,0.1]}, group_by: user, order: RO, mode: full},
 metrics: [Recall, MRR, NDCG, Hit, Precision], topk: [10], valid_metric: NDCG@10, valid_metric_bigger: True,
 eval_batch_size: 4096, loss_decimal_place: 4, metric_decimal_place: 4, save_dataset: False, save_dataloaders: False,
 log_wandb: False, require_pow: False, enable_amp: False, enable_scaler: False, repeatable: False,
 dataset_save_path: ~, dataloaders_save_path: ~, clip_grad_norm: ~, transform: ~}
"""
THEIR_DATA = """
dataset: ml
field_separator: "\\t"
benchmark_filename: ['train','valid','test']
load_col: {inter: [user_id, item_id, rating, intervene_mask]}
INTERVENE_MASK: intervene_mask
user_inter_num_interval: "[0,inf)"
"""
PROPENSITY = {"eta": 1, "pscore_method": "item"}
THEIR_MODELS = {
    "MF": {},
    "MF_IPS": PROPENSITY,
    "PDA": PROPENSITY | {"reg_weight": 1e-4, "predict_method": "PDA"},
    "MACR": {"item_loss_weight": 1e-3, "user_loss_weight": 1e-3, "c": 0, "mlp_hidden_size": [32, 1], "dropout_prob": 0},
    "DICE": {"dis_loss": "L1", "dis_pen": 0.01, "int_weight": 0.1, "pop_weight": 0.1, "adaptive": False, "decay": 0.9}
    | {"MASK_FIELD": "mask", "train_neg_sample_args": {"distribution": "popularity", "sample_num": 2}},
    "CausE": {"dis_pen": 0.1, "lambda_1": 1, "lambda_2": 1},
    "REL_MF": PROPENSITY | {"reg_weight": 1e-4, "loss_choice": 1},
}
FILES = ["overall.yaml", "data.yaml"]


@pytest.fixture(autouse=True)
def their_files(clicks, empty_working_folder):
    rated = clicks.assign(
        rating=np.resize([5, 5, 4, 5, 1], len(clicks)), intervene_mask=np.resize([False, True], len(clicks))
    )
    write_parts("dataset/ml", train=rated[::3], valid=rated[1::3], test=rated[2::3])
    Path("overall.yaml").write_text(THEIR_OVERALL)
    Path("data.yaml").write_text(THEIR_DATA)


@pytest.mark.parametrize("model", THEIR_MODELS)
def test_their_models_keys_and_files(model):
    result = run_recbole_debias(model, "ml", FILES, THEIR_MODELS[model] | {"embedding_size": 64})
    assert {"best_valid_score", "valid_score_bigger", "best_valid_result", "test_result"} <= result.keys()
    assert list(result["test_result"]) == ["recall@10", "mrr@10", "ndcg@10", "hit@10", "precision@10"]
    assert result["split"]["test"]["rows"] == 960 * 4 // 5  # One-star rows are no hits.
    assert issubclass(getattr(debiased_recommender, model), DebiasedRecommender)


def test_their_command(command):
    status, output, _ = command("run", "-m", "DICE", "-d", "ml", "-c", " ".join(FILES), "--eval_args={'mode': 'pop20'}")
    assert (status, "precision" in output) == (0, True)


@pytest.mark.parametrize(("model", "settings"), [("MACR", {}), (Bias, {"start": 0.5})])
def test_their_building_blocks(model, settings):
    config = Config(model=model, config_file_list=FILES, config_dict=settings)
    train, valid, test = data_preparation(config, create_dataset(config))
    built = (get_model(model) if isinstance(model, str) else model)(config, train.dataset).to(config["device"])
    trainer = get_trainer(config["MODEL_TYPE"], config["model"])(config, built)
    score, result = trainer.fit(train, valid, saved=True)
    assert score == result["ndcg@10"] == trainer.evaluate(valid)["ndcg@10"] > 0
    assert trainer.evaluate(test, model_file=trainer.saved_model_file) == trainer.evaluate(test)


class WeightedModel(Bias):
    type = ModelType.DEBIAS

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.propensity, self.column = dataset.estimate_pscore()

    def calculate_loss(self, interaction):
        weight = interaction["rating"] / self.propensity[interaction[self.column].long()]
        return (weight * self.bias[interaction[self.ITEM_ID]])[~interaction["intervene_mask"]].mean()


@pytest.mark.parametrize(
    ("method", "column", "counts"),
    [("item", "item_id", [1, 4, 1, 1, 1]), ("user", "user_id", [1, 2, 2, 1, 1]), ("nb", "rating", [1, 1, 1, 1, 2, 4])],
)
def test_a_subclass_gets_propensities_and_the_other_columns(method, column, counts):
    train = pd.DataFrame({"user_id": list("aabbcd"), "item_id": list("wxwyww"), "rating": [5, 4, 5, 4, 5, 5]})
    held_out = pd.DataFrame({"user_id": list("cd"), "item_id": list("zz"), "rating": 4})
    train["intervene_mask"] = [True] + [False] * 5
    data = write_parts("tiny", train=train, valid=held_out[:1], test=held_out[1:])
    config = Config(WeightedModel, data, None, {"start": 0.5, "eta": 0.5, "pscore_method": method, "epochs": 1})
    loader, valid, _ = data_preparation(config, create_dataset(config))
    model = WeightedModel(config, loader.dataset)
    assert loader.dataset.inter_feat["rating"].tolist() == [5, 4, 5, 4, 5, 5]
    assert (model.column, config["MODEL_TYPE"]) == (column, ModelType.DEBIAS)
    assert model.propensity.tolist() == pytest.approx(np.sqrt(np.divide(counts, max(counts))))
    DebiasTrainer(config, model).fit(loader, valid, saved=False)
    assert (model.bias < 0.5).tolist() == [False, True, True, True, False]


def test_run_hyper_tries_the_whole_grid():
    Path("p").write_text(
        "learning_rate choice [1e-9]\nembedding_size choice [4]\ndis_pen choice [" + ",".join(map(str, range(13))) + "]"
    )
    words = ["--config_files", " ".join(FILES), "--params_file=p", "--output_file=o", "--model=CausE", "--epochs=1"]
    output = subprocess.check_output([sys.executable, ROOT / "run_hyper.py", *words], text=True)
    assert "best params" in output
    assert Path("o").read_text().count("Valid result") == 13


def test_recboles_own_objective_under_hypertuning():
    from recbole.quick_start import objective_function as stock_objective

    Path("p").write_text("model choice ['DTDN']\nlearning_rate choice [1e-9, 0.05]")
    for objective in (stock_objective, objective_function):
        tuning = HyperTuning(objective, params_file="p", fixed_config_file_list=FILES)
        tuning.run()
        assert tuning.best_params["learning_rate"] == 0.05


def test_a_parameter_file_is_not_run_as_code():
    Path("p").write_text("epochs choice open('ran','w')")
    with pytest.raises(InputError, match="list of values"):
        HyperTuning(objective_function, params_file="p")
    assert not Path("ran").exists()
