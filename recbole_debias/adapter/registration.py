"""Registration with RecBole. Its own models, run through its own entry points, behave as before."""

from functools import cache
from typing import Any

from recbole_debias.adapter import libraries, stand_ins


@cache
def register() -> None:
    """Make our models, trainer, data set, sampler and metrics known to RecBole. Safe to call again.

    None of our models, and not our trainer, is imported until RecBole asks for it.
    """
    libraries.apply()
    # These import RecBole, which must be repaired first.
    from recbole_debias import registry
    from recbole_debias.adapter import hyper_tuning, loading_runs, lookups, metric_tables, stock_checkpoints

    hyper_tuning.repair()
    lookups.answer_lookups()
    metric_tables.enter_metrics(registry.metrics.shipped)
    _register_config()
    _register_loaders()
    _register_model_settings()
    stock_checkpoints.repair()
    loading_runs.repair(stand_ins.import_quick_start())


def _register_config() -> None:
    """`Config` reads only RecBole's own YAML folder, so for one of our models it becomes our subclass."""
    from recbole.config import Config as RecBoleConfig

    from recbole_debias.adapter.lookups import needs_our_config
    from recbole_debias.config.config import Config, named_model

    stock_init = RecBoleConfig.__init__

    def init(
        self: Any, model: Any = None, dataset: Any = None, config_file_list: Any = None, config_dict: Any = None
    ) -> None:
        if needs_our_config(model or named_model(config_file_list, config_dict)):
            self.__class__ = Config
            Config.__init__(self, model, dataset, config_file_list, config_dict)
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
