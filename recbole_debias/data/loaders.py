"""The loaders that `data_preparation` builds for our configs."""

from typing import Any

from recbole_debias.adapter import stock_loaders
from recbole_debias.config import Config
from recbole_debias.config.late_changes import BuiltWith
from recbole_debias.data.batches import PairBatches, SequenceBatches, UserBatches
from recbole_debias.data.dataset import Dataset
from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.prefix_batches import PrefixBatches
from recbole_debias.data.rows import Part
from recbole_debias.sampler import build_sampler


def train_loader(config: Config, train: Dataset, sampler: Any = None, shuffle: bool = True) -> Any:
    """The last two arguments are those that RecBole passes to a loader's class; the config decides both."""
    loader = _own_batches(config, train) if config.is_own_model else stock_loaders.stock_train_loader(config, train)
    loader.built_with = BuiltWith(config, "loader")
    return loader


def _own_batches(config: Config, train: Dataset) -> Any:
    args = config.typed.train_neg_sample_args
    if config.is_sequential:
        by_prefix = config.model_class.trains_prefixes_together(config.typed)
        return PrefixBatches(config, train) if by_prefix else SequenceBatches(config, train)
    if args is None:
        return UserBatches(config, train)
    return PairBatches(config, train, build_sampler(train.rows.train, args))


def data_preparation(config: Config, dataset: Dataset) -> tuple[Any, HeldOut, HeldOut]:
    """The loaders of the training, validation and test parts of `dataset`, as RecBole's function of this name."""
    valid, test = (stock_loaders.CaseStudyHeldOut(config, dataset.only(part)) for part in (Part.VALID, Part.TEST))
    return train_loader(config, dataset.only(Part.TRAIN)), valid, test
