"""Registration with RecBole. Its own models, run through its own entry points, behave as before."""

import importlib
import sys
from functools import cache
from typing import Any

from recbole_debias.adapter import libraries, stand_ins


@cache
def register() -> None:
    """Make our models, trainer, data set, sampler and metrics known to RecBole. Safe to call again."""
    libraries.apply()
    importlib.import_module("recbole_debias.adapter.hyper_tuning").repair()
    _register_models()
    _register_metrics()
    _register_config()
    _register_loaders()
    _register_model_settings()
    _repair_checkpoints()


def _register_models() -> None:
    import recbole.data.dataset
    import recbole.trainer

    from recbole_debias.data import Dataset
    from recbole_debias.settings.files import shipped
    from recbole_debias.trainer import Trainer

    for name in shipped("model"):
        module = importlib.import_module(f"recbole_debias.model.methods.{name.lower()}")
        # `get_model` tries this package first, whatever the kind, so it need not import RecBole's own models.
        sys.modules[f"recbole.model.general_recommender.{name.lower()}"] = module
        setattr(recbole.trainer, f"{name}Trainer", Trainer)
        setattr(recbole.data.dataset, f"{name}Dataset", Dataset)


def _register_metrics() -> None:
    from recbole_debias import registry
    from recbole_debias.adapter.metric_tables import enter_metrics

    enter_metrics(registry.metrics.shipped)


def _register_config() -> None:
    """`Config` reads only RecBole's own YAML folder, so for one of our models it becomes our subclass."""
    from recbole.config import Config as RecBoleConfig

    from recbole_debias.config.config import Config, is_own_model, named_model

    stock_init = RecBoleConfig.__init__

    def init(
        self: Any, model: Any = None, dataset: Any = None, config_file_list: Any = None, config_dict: Any = None
    ) -> None:
        is_own_class = getattr(model, "__module__", "").startswith("recbole_debias.")
        name = model.__name__ if is_own_class else model or named_model(config_file_list, config_dict)
        if is_own_model(name):
            self.__class__ = Config
            Config.__init__(self, name, dataset, config_file_list, config_dict)
        else:
            stock_init(self, model, dataset, config_file_list, config_dict)

    RecBoleConfig.__init__ = init


def _register_loaders() -> None:
    """`data_preparation` has no hook, but it looks these two up in its module on every call."""
    from recbole.data import utils

    from recbole_debias.adapter.stock_loaders import CaseStudyHeldOut
    from recbole_debias.config import Config
    from recbole_debias.data.loaders import train_loader

    stock_samplers, stock_loader = utils.create_samplers, utils.get_dataloader

    def create_samplers(config: Any, dataset: Any, parts: Any) -> Any:
        return (None, None, None) if isinstance(config, Config) else stock_samplers(config, dataset, parts)

    def get_dataloader(config: Any, phase: str) -> Any:
        if isinstance(config, Config):
            return train_loader if phase == "train" else CaseStudyHeldOut
        return stock_loader(config, phase)

    utils.create_samplers, utils.get_dataloader = create_samplers, get_dataloader


def _register_model_settings() -> None:
    """Any model that is built from one of our configs remembers its settings, whoever wrote and whoever builds it."""
    from recbole.model.abstract_recommender import GeneralRecommender, SequentialRecommender

    from recbole_debias.config import Config
    from recbole_debias.config.late_changes import BuiltWith

    def remembering(stock_init: Any) -> Any:
        def init(self: Any, config: Any, dataset: Any) -> None:
            stock_init(self, config, dataset)
            if isinstance(config, Config):
                self.built_with = BuiltWith(config, "model")

        return init

    for base in (GeneralRecommender, SequentialRecommender):
        base.__init__ = remembering(base.__init__)


def _repair_checkpoints() -> None:
    from recbole_debias.adapter import saved_runs, stock_checkpoints

    stock_checkpoints.repair()
    saved_runs.repair(stand_ins.import_quick_start())
