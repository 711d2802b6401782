"""The samplers and loaders that RecBole's `data_preparation` builds for our configs."""

from typing import Any

from recbole.data.utils import get_dataloader as recbole_loader
from recbole.sampler import RepeatableSampler, Sampler

from recbole_debias.config import Config
from recbole_debias.data.batches import PairBatches, SequenceBatches, UserBatches
from recbole_debias.data.dataset import Dataset
from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.rows import Part
from recbole_debias.errors import InputError
from recbole_debias.sampler import NegativeSampler


def train_loader(config: Config, train: Dataset, sampler: Any = None, shuffle: bool = True) -> Any:
    args = config.settings["train_neg_sample_args"]
    if config.is_own_model:
        if config.is_sequential:
            return SequenceBatches(config, train)
        if args is None:
            return UserBatches(config, train)
        return PairBatches(config, train, NegativeSampler(train.rows.train, args))
    # A stock model keeps RecBole's loader and sampler, but the sampler sees the training part alone.
    if args is not None:
        kind = RepeatableSampler if config.is_sequential else Sampler
        try:
            sampler = kind("train", train, args["distribution"], args["alpha"]).set_phase("train")
        except ValueError as error:
            raise InputError(f"RecBole's sampler refuses the data: {error}") from None
    return recbole_loader(config.final_config_dict, "train")(config, train, sampler, shuffle=config["shuffle"])


def data_preparation(config: Config, dataset: Dataset) -> tuple[Any, HeldOut, HeldOut]:
    valid, test = (HeldOut(config, dataset.only(part)) for part in (Part.VALID, Part.TEST))
    return train_loader(config, dataset.only(Part.TRAIN)), valid, test
