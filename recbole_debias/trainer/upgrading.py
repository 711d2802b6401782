"""Reading what earlier formats stored."""

from collections.abc import Mapping
from typing import Any

from recbole_debias.settings import layers

# Format 1 had no dial and no references, and scored users with no history along with the others.
_AS_IN_FORMAT_1 = {"dial": False, "accuracy_budget": 0.0, "references": False, "eval_args": {"new_users": "included"}}
# It read only ratings, by fewer names, and took every id for a user.
_AS_IN_FORMAT_1 |= {"infer_columns": False, "anonymous_users": "keep"}
# It tested the model that it had validated, and took dislikes only as items to leave out.
_AS_IN_FORMAT_1 = layers.merge(_AS_IN_FORMAT_1, {"use_dislikes": False, "eval_args": {"whole_training_file": False}})
# Later settings of single models, which a run of either format may lack. Each model is known by keys of its own.
_AS_THE_MODEL_WAS: dict[tuple[str, ...], dict[str, Any]] = {
    # DCRec had the authors' transformer, random start and scores.
    ("sim_group",): {"causal": False, "branch_scale": 1.0, "informed_start": False, "popularity_offset": False},
    ("intervened_share",): {"separate_graphs": True},  # CausE's two sets had a graph each.
    # DENS's gates learned from every row of a batch, and each layer picked for the user's own layer.
    ("warmup", "gamma"): {"gate_rows": 2**31, "pick_by_mean": False},
}


def upgraded_settings(settings: Mapping[str, Any], format_version: int) -> dict[str, Any]:
    """With each setting that came later at the value that does what that format did."""
    for model_keys, as_it_was in _AS_THE_MODEL_WAS.items():
        if all(key in settings for key in model_keys):
            settings = {**as_it_was, **settings}
    if format_version > 1:
        return dict(settings)
    upgraded = layers.merge(_AS_IN_FORMAT_1, settings)
    if "backbone" in upgraded:  # An embedding method, which took its negatives as they were drawn.
        upgraded["hardness"] = 1
    # An empty rule then kept a pair's last row, whatever it meant.
    return upgraded | {"rm_dup_inter": upgraded.get("rm_dup_inter") or "last"}
