"""Building a model, and the trainer that suits it."""

from typing import Any

from recbole.utils import init_seed

import recbole_debias
from recbole_debias.adapter import stock_models
from recbole_debias.adapter.stock_training import stock_trainer
from recbole_debias.config import Config
from recbole_debias.data import Dataset
from recbole_debias.data.rows import Part
from recbole_debias.data.training_rows import training_part
from recbole_debias.kernels.runtime import set_threads
from recbole_debias.model.base import Model
from recbole_debias.trainer.base import BaseTrainer
from recbole_debias.trainer.fast import FastTrainer
from recbole_debias.trainer.stock import StockTrainer


class Trainer(BaseTrainer):
    """The trainer of any model: `Trainer(config, model)` is a `FastTrainer` for ours and a `StockTrainer` for others.

    RecBole and Recbole-Debias choose a trainer's class before they have the model, so the choice is made here, much
    as `pathlib.Path` makes its own. A subclass keeps its methods in front of those of the chosen trainer.
    """

    def __new__(cls, config: Config, model: Any, *args: Any, **kwargs: Any) -> Trainer:
        return super().__new__(_combined(cls, FastTrainer if isinstance(model, Model) else StockTrainer))


def _combined(front: type, back: type) -> Any:
    return front if issubclass(front, back) else type(front.__name__, (front, back), {})


def trainer_class(model_type: Any, model: str) -> type[Trainer]:
    """The trainer's class for a model, as RecBole's `get_trainer` gives it.

    Args:
        model_type: `config["MODEL_TYPE"]`.
        model: The model's name.

    Returns:
        `Trainer`, in front of the special trainer that some of RecBole's models need.
    """
    recbole_debias.register()
    return _combined(Trainer, stock_trainer(model_type, model))


def build_model(config: Config, train: Dataset) -> Any:
    """A new model of `config` on its device, with weights that follow from the seed. `train` is the training part."""
    set_threads(config.typed.threads)
    init_seed(config.typed.seed, config.typed.reproducibility)
    if not config.is_own_model:
        return stock_models.build(config, train).to(config.device)
    if config.model_class.__init__ is not Model.__init__:
        # Our constructor takes the training rows and lets go of the rest. Another one gets no rest to take.
        train = Dataset(config, training_part(train.rows)).only(Part.TRAIN)
    return config.model_class(config, train).to(config.device)


def build_trainer(config: Config, train: Dataset) -> Trainer:
    """A trainer with a new model of `config`. `train` is the training part of the data set."""
    if stock_models.is_stock(config.model_class):
        stock_models.refuse_untrainable(config, train)
    return trainer_class(config.model_class.type, config.model)(config, build_model(config, train))
