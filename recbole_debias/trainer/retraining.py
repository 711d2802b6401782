"""Training a model again on more rows, where none are left to validate on."""

from recbole_debias.adapter.stock_ranker import ranker_of
from recbole_debias.config import Config
from recbole_debias.data import Dataset
from recbole_debias.data.loaders import train_loader
from recbole_debias.data.rows import Part, Rows
from recbole_debias.trainer.choosing import Chosen
from recbole_debias.trainer.run_folder import RunFolder, Stage
from recbole_debias.trainer.trainer import Trainer, build_trainer


def retrain(config: Config, rows: Rows, chosen: Chosen, stage: Stage, folder: RunFolder | None) -> Trainer:
    """Train a new model on the training part of `rows`, for as long and with the choices that validation found best.

    With a `folder`, the model is kept there as the run's model of that `stage`.
    """
    train = Dataset(config, rows).only(Part.TRAIN)
    trainer = build_trainer(config, train)
    trainer.folder, trainer.stage = folder, stage
    trainer.epochs, trainer.inherited = chosen.epochs, chosen
    ranker_of(trainer.model, config, rows).choices = chosen.choices
    trainer.fit(train_loader(config, train), saved=bool(folder), show_progress=config.typed.show_progress)
    return trainer
