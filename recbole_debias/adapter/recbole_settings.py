"""RecBole's settings that are in none of our schemas: which of their values mean here what they mean there."""

from typing import Any

from recbole_debias.errors import InputError
from recbole_debias.settings.layers import recbole_defaults

# These cannot change a result here: columns are read when needed, and ranking sizes its own batches.
_WITHOUT_EFFECT = {
    *("load_col", "unload_col", "unused_col", "normalize_all", "normalize_field", "filter_inter_by_user_or_item"),
    *("eval_batch_size", "valid_metric_bigger", "worker", "MASK_FIELD", "NEG_PREFIX"),
    # As in RecBole, only models that read a knowledge graph would use these, and none of them runs here.
    *("entity_kg_num_interval", "relation_kg_num_interval"),
    # As in RecBole, a model that does not read it is unchanged. Stock models have it in their schema.
    "require_pow",
}
_REPLACED_BY_SAMPLE_ARGS = {"neg_sampling", "training_neg_sample_num"}


def keys() -> set[str]:
    """Every setting that RecBole knows, or once knew."""
    return {*recbole_defaults(), *_WITHOUT_EFFECT, *_REPLACED_BY_SAMPLE_ARGS}


def check(key: str, value: Any, is_sequential: bool) -> None:
    """Refuse a value of one of `keys` that would not be honoured."""
    if key in _WITHOUT_EFFECT:
        return
    if key in _REPLACED_BY_SAMPLE_ARGS:
        if value is not None:
            raise InputError(
                f"RecBole no longer reads '{key}'. Write train_neg_sample_args, such as "
                "{distribution: uniform, sample_num: 1}."
            )
    elif key == "repeatable":
        if value != is_sequential:
            kind = "sequential" if is_sequential else "general"
            raise InputError(
                f"'repeatable' can only be {str(is_sequential).lower()} for a {kind} model. Leave it out. "
                "To list items that a user already has, use recommend --exclude=none."
            )
    elif key == "alias_of_item_id":
        columns = value if isinstance(value, list) else [value]
        if value is not None and not all(str(column).endswith("_list") for column in columns):
            raise InputError(
                "'alias_of_item_id' may only name the history column, such as [item_id_list]: "
                "no other column is read as items."
            )
    elif value != (default := recbole_defaults()[key]):
        raise InputError(f"RecBole's setting '{key}' is not supported; leave it at {default!r}.")
