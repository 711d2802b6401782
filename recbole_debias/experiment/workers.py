"""What runs on Ray's workers. Rows reach them through Ray and results come back as values: no disk is shared."""

import gc
import time
import traceback
from collections.abc import Iterable, Mapping
from typing import Any

from recbole_debias.allocation import is_out_of_memory, out_of_memory_message
from recbole_debias.cluster.parcel import Parcel
from recbole_debias.config import Config
from recbole_debias.config.config import Data, Files, ModelName, given_settings
from recbole_debias.data import Dataset
from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.loaders import train_loader
from recbole_debias.data.prepare import prepare_rows
from recbole_debias.data.rows import Part, Rows
from recbole_debias.errors import InputError
from recbole_debias.settings import layers
from recbole_debias.settings.admission import admitted
from recbole_debias.settings.schema import DataSettings, EvaluationSettings
from recbole_debias.trainer import build_trainer
from recbole_debias.trainer.run_folder import LOCAL

SCORE = "valid_score"
# Runs that are compared share one split and one way of scoring, so they cannot differ in these.
SHARED = {*DataSettings.model_fields, *EvaluationSettings.model_fields, "dataset"} - {"MAX_ITEM_LIST_LENGTH"}


def check_searchable(names: Iterable[str]) -> None:
    for name in names:
        if name.partition(".")[0] in SHARED | LOCAL | {"model"}:
            raise InputError(f"'{name}' cannot be searched: all trials share one model, split and way of scoring.")


def describe(error: BaseException) -> str:
    """A job's error, for its row of the summary. Only what is not foreseen gets a traceback."""
    import ray

    if is_out_of_memory(error) or isinstance(error, ray.exceptions.OutOfMemoryError):
        return f"{out_of_memory_message(error)} With a higher --threads, fewer jobs run at once."
    if isinstance(error, InputError | ray.exceptions.RayError):
        return str(error)
    return "".join(traceback.format_exception(error)).strip()


def named_gpu(config: Config, given: Mapping[str, Any]) -> int | None:
    """The GPU to which the user has confined the jobs, if any. By default they share all that there are."""
    return int(config.typed.gpu_id) if "gpu_id" in given and wants_gpu(config.settings) else None


def wants_gpu(settings: Mapping[str, Any]) -> bool:
    return bool(settings.get("use_gpu", True)) and settings.get("gpu_id") != ""


def on_this_worker(settings: Mapping[str, Any]) -> Config:
    """Ray shows a worker only the GPU that it gave it."""
    local = {"threads": settings.get("threads") or 1, "use_gpu": wants_gpu(settings), "gpu_id": "0"}
    return Config(stored={**settings, **local, "show_progress": False})


def trial(point: Mapping[str, Any], settings: Mapping[str, Any], rows: Rows, parcel: Parcel) -> None:
    """Reports the best validation score so far after each validation, and once more at the end, as `finished`."""
    from ray import tune

    gc.collect()  # The worker is reused, and the last trial's trainer is in a reference cycle.
    started = time.perf_counter()
    parcel.unpack()
    point = admitted(point)
    check_searchable(point)
    config = on_this_worker(layers.merge(settings, point))
    dataset = Dataset(config, rows)
    train = train_loader(config, dataset.only(Part.TRAIN))
    trainer = build_trainer(config, train.dataset)

    def report(finished: bool) -> None:
        progress = {"epochs": len(trainer.history), "seconds": round(time.perf_counter() - started, 2)}
        tune.report({SCORE: trainer.best_valid_score, "finished": finished, **progress})

    valid = HeldOut(config, dataset.only(Part.VALID))
    trainer.fit(train, valid, verbose=False, saved=False, callback_fn=lambda *_: report(finished=False))
    report(finished=True)


def shared_settings(
    model: ModelName, dataset: Data, files: Files, given: Mapping[str, Any]
) -> tuple[Config, dict[str, Any]]:
    """The config, and the few settings that rebuild it anywhere while leaving the other defaults open."""
    given = {**given, "model": model} if model else given
    config = Config(None, dataset, files, given)
    asked = layers.merge(*given_settings(files, given))
    fixed = {*asked, *SHARED, *config.own_data_defaults}  # A worker does not see that the data is one's own file.
    settings = {key: value for key, value in config.settings.items() if key in fixed}
    if isinstance(asked.get("train_neg_sample_args"), dict):
        settings["train_neg_sample_args"] = asked["train_neg_sample_args"]
    settings |= {"model": asked.get("model", config.model), "dataset": config.dataset}
    return config, settings | {
        "split_seed": config.split_seed,
        "refit": config.typed.refit,
        "resume": False,
        "output": None,
    }


def trainable(model: ModelName = None, dataset: Data = None, config_file_list: Files = None, **settings: Any) -> Any:
    """A function for your own `ray.tune.Tuner`. Its config holds settings; it reports `valid_score` each epoch.

    The data is prepared here, once, and the test rows are not sent along.
    """
    from ray import tune

    config, shared = shared_settings(model, dataset, config_file_list, settings)
    if named_gpu(config, shared):
        raise InputError(
            "'gpu_id' does not apply to a trainable, as Ray gives each trial its GPU. Start Ray with "
            f"ray_session(gpu={config.typed.gpu_id}), and ask for a GPU with ray.tune.with_resources."
        )
    return tune.with_parameters(trial, settings=shared, rows=prepare_rows(config).without_test(), parcel=Parcel.pack())
