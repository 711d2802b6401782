"""Training a model again on more rows, where none are left to validate on."""

from collections.abc import Callable
from typing import Any

from recbole_debias.adapter.stock_ranker import ranker_of
from recbole_debias.config import Config
from recbole_debias.data import Dataset
from recbole_debias.data.loaders import train_loader
from recbole_debias.data.rows import Part, Rows
from recbole_debias.trainer.base import EarlierWeights
from recbole_debias.trainer.choosing import Chosen
from recbole_debias.trainer.run_folder import RunFolder, Stage
from recbole_debias.trainer.trainer import Trainer, build_trainer


def retrain(
    config: Config,
    rows: Rows,
    chosen: Chosen,
    stage: Stage,
    folder: RunFolder | None,
    start_from: Callable[[Any], EarlierWeights | None] | None = None,
) -> Trainer:
    """Train a new model on the training part of `rows`, for as long and with the choices that validation found best.

    With a `folder`, the model is kept there as the run's model of that `stage`. `start_from` is given the new model,
    and may return weights for it to carry on from.
    """
    train = Dataset(config, rows).only(Part.TRAIN)
    # First, as in RecBole: a loader leaves the names of some columns in the config, for the model to read.
    loader = train_loader(config, train)
    trainer = build_trainer(config, train)
    trainer.folder, trainer.stage = folder, stage
    trainer.epochs, trainer.inherited = chosen.epochs, chosen
    if start_from and (earlier := start_from(trainer.model)):
        earlier.before_training(trainer.model)
        trainer.earlier = earlier
        trainer.epochs -= earlier.skipped_epochs
    ranker_of(trainer.model, config, rows).choices = chosen.choices
    trainer.fit(loader, saved=bool(folder), show_progress=config.typed.show_progress)
    return trainer
