"""RecBole's own models, as our commands find, refuse and build them."""

import pickle
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from recbole.utils import get_model

from recbole_debias.errors import InputError, require_memory

if TYPE_CHECKING:
    from recbole_debias.config import Config
    from recbole_debias.data import Dataset

_NEEDS = {
    **dict.fromkeys(["DIN", "DIEN"], "user and item features"),
    **dict.fromkeys(["FDSA", "GRU4RecF", "S3Rec", "SASRecF"], "item features"),
    **dict.fromkeys(["GRU4RecKG", "KSR"], "a knowledge graph"),
}
_INVERT_A_DENSE_MATRIX = {"EASE", "ADMMSLIM"}
# What training changes besides the weights, and RecBole's own checkpoints leave out. A resumed run needs it.
_TRAINING_STATE = {
    "MultiVAE": ["update"],
    "MacridVAE": ["update"],
    "DiffRec": ["Lt_history", "Lt_count"],
    "LDiffRec": ["Lt_history", "Lt_count", "update_count", "update_count_vae"],
    "NCL": ["user_centroids", "user_2cluster", "item_centroids", "item_2cluster"],
}
# RecBole's models check few of their settings, so a bad one fails in any of these ways.
_BUILD_ERRORS = (
    *(ImportError, AttributeError, LookupError, TypeError, ValueError),
    *(AssertionError, NotImplementedError, OSError, pickle.UnpicklingError),
)


def find_model(name: str) -> Any:
    """Importing RecBole's sequential models turns torch's anomaly detection on, which slows all training."""
    was_on = torch.is_anomaly_enabled()
    try:
        return get_model(name)
    finally:
        torch.set_anomaly_enabled(was_on)


def is_stock(model_class: type) -> bool:
    """Whether it is one of RecBole's own models, or our repaired subclass of one."""
    return model_class.__module__.startswith(("recbole.model.", "recbole_debias.adapter."))


def repaired(model_class: Any) -> Any:
    """Our subclass of a stock model whose lists would be wrong, and any other class as it is."""
    if not (is_stock(model_class) and model_class.__name__ in ("Pop", "Random")):
        return model_class
    from recbole_debias.adapter import baselines  # It imports all of RecBole's general models, which is slow.

    return getattr(baselines, model_class.__name__)


def refuse_unsupported(config: Config) -> None:
    """What a stock model cannot do here, on any data."""
    name = config.model
    if name in _NEEDS:
        raise InputError(f"{name} needs side information: {_NEEDS[name]}. Only models of user and item ids run here.")
    if name == "RaCT":
        raise InputError(
            "RecBole trains RaCT in three runs that hand each other pickled checkpoints, and no pickle is read here. "
            "Use MultiVAE, the model that its first run trains."
        )
    if name == "LDiffRec" and config["n_cate"] > 1:
        raise InputError("With n_cate above 1, RecBole's LDiffRec unpickles item_emb.npy. Leave n_cate at 1.")


def refuse_untrainable(config: Config, train: Dataset) -> None:
    """What would otherwise stop a stock model in the middle of training."""
    name, rows = config.model, train.rows
    if config.typed.learner == "sparse_adam":
        raise InputError(f"RecBole's {name} has dense gradients, which sparse_adam does not take. Use adam.")
    if name == "NCL":
        if find_spec("faiss") is None:
            raise InputError("RecBole's NCL clusters with faiss, which is not installed: pip install faiss-cpu.")
        if config["num_clusters"] > min(rows.shape):
            raise InputError(
                f"NCL cannot form more clusters than users or items: set num_clusters to {min(rows.shape)} or less."
            )
    if name == "BERT4Rec" and config["mask_ratio"] * config.typed.MAX_ITEM_LIST_LENGTH < 1:
        raise InputError("RecBole's BERT4Rec would mask no item. Raise mask_ratio or MAX_ITEM_LIST_LENGTH.")
    if name == "DGCF":
        batches = rows.train.nnz // config["train_batch_size"] + 1
        if config["n_factors"] > 1 and config["cor_weight"] > 1e-9 and max(rows.shape) // batches > min(rows.shape):
            raise InputError(
                "In each step RecBole's DGCF would draw more distinct users or items than there are. Lower "
                "train_batch_size, or set cor_weight to 0."
            )
    if name == "LINE" and config["order"] == 2:
        counts = np.bincount(rows.item[rows.liked]) if config.typed.refit else rows.popularity
        if counts.max() == rows.shape[0] - 1:
            raise InputError(
                f"Every user has the item '{rows.item_ids[counts.argmax()]}', so RecBole's LINE would search "
                "without end for one who has not. Drop it with item_inter_num_interval, or set order to 1."
            )


def build(config: Config, train: Dataset) -> Any:
    """A stock model, or a user's own that is written like one."""
    name = config.model
    if name in _INVERT_A_DENSE_MATRIX:
        what = f"RecBole's {name} for {train.item_num - 1:,} items"
        require_memory(32 * train.item_num**2, what, "Drop rare items with item_inter_num_interval.")
    try:
        model = repaired(config.model_class)(config, train)
    except _BUILD_ERRORS as error:
        raise InputError(f"RecBole's {name} cannot be built from ids and these settings: {error!r}") from error
    if is_stock(config.model_class) and name in _TRAINING_STATE:
        model.other_parameter_name = [*getattr(model, "other_parameter_name", []), *_TRAINING_STATE[name]]
    return model
