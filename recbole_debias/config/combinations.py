"""Settings that are each valid, but not together."""

import logging
from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING

from recbole_debias import registry
from recbole_debias.adapter import recbole_config
from recbole_debias.errors import InputError

if TYPE_CHECKING:
    from recbole_debias.config.config import Config

logger = logging.getLogger(__name__)

_ADAMS = ("adam", "dense_adam", "amsgrad", "sparse_adam", "adamw")
_GRAPH_SETTINGS = (
    *("n_layers", "graph_exponent", "self_loops", "hide_batch"),
    *("user_share", "layer_dropout", "bfloat16_layers"),
)
_PRIOR_SETTINGS = (
    *("prior_weight", "ease_reg", "ease_discount", "ease_user_exponent"),
    *("slist_alpha", "slist_train_span", "slist_history_span"),
)


def refuse_impossible(config: Config) -> None:
    """Combinations with which nothing can be built."""
    settings, model = config.typed, config.model
    sampling = settings.train_neg_sample_args
    if settings.resume and not settings.output:
        raise InputError("--resume needs --output, the folder of the run to continue.")
    if settings.log_wandb and find_spec("wandb") is None:
        raise InputError("log_wandb needs wandb, which is not installed: pip install wandb.")
    if config.from_dict.get("accuracy_budget") and not settings.dial:
        raise InputError(f"accuracy_budget is spent by the dial, which is off for this {model}. Add --dial=true.")
    if not config.is_own_model:
        recbole_config.refuse_impossible(config)
    elif config.model_class.needs_negatives != (sampling is not None):
        verb = "needs" if sampling is None else "draws no negatives, so it takes no"
        raise InputError(f"{model} {verb} train_neg_sample_args.")


def refuse_ignored(config: Config) -> None:
    """Refuse a setting that new work would not honour.

    Building a `Config` does not ask this, because a stored run may hold such a setting and must still open or resume.
    """
    if not config.typed.resume and (problems := [*_ignored_in_splitting(config), *_ignored_in_training(config)]):
        raise InputError("\n".join(problems))


def _ignored_in_splitting(config: Config) -> Iterator[str]:
    if config.typed.benchmark_filename:  # As in RecBole, the files then are the split.
        return
    args, split = config.typed.eval_args, config.typed.eval_args.split_name
    honoured = registry.splits.get(split).honours
    if args.order == "TO" and "order" not in honoured:
        yield (
            f"eval_args order TO does not apply to the {split} split. Leave it out, or split by time "
            "with eval_args: {split: {TS: [0.8, 0.1, 0.1]}}."
        )
    if args.order != "TO" and config.is_sequential:
        yield f"{config.model} is sequential, so its eval_args order must be TO."
    if args.quota is not None and "quota" not in honoured:
        yield f"eval_args quota belongs to the MACR split, and this split is {split}. Leave it out."
    if args.cap != config.defaults["eval_args"]["cap"] and "cap" not in honoured:
        yield f"eval_args cap belongs to the intervened splits, and this split is {split}. Leave it out."


def _ignored_in_training(config: Config) -> Iterator[str]:
    learner = config.typed.learner
    if not config.is_own_model:
        yield from recbole_config.ignored_in_training(config)
    elif learner not in _ADAMS and config.settings.get("betas") != config.defaults.get("betas"):
        yield f"'betas' belongs to the Adam learners, and this learner is {learner}. Leave it out."


def warn_of_idle_parts(config: Config) -> None:
    """Name the flags that set a part of the model which is switched off.

    They are not refused, as a search or a comparison gives them to runs with and without that part.
    """
    if not config.is_own_model:
        return
    needs: dict[str, str] = {}  # For each idle setting, the flag that would switch its part on.
    if config.backbone and not registry.backbones.get(config.backbone).reads_graph_settings:
        needs |= dict.fromkeys(_GRAPH_SETTINGS, "--backbone=LightGCN")
    if config.settings.get("score") == "dot":
        needs["cosine_scale"] = "--score=cosine"
    if config.settings.get("item_prior") == "none":
        needs |= dict.fromkeys(_PRIOR_SETTINGS, "--item_prior=ease")
    for key, flag in needs.items():
        if key in config.from_dict and config.settings[key] != config.defaults[key]:
            logger.warning("'%s' has no effect in this run: it needs %s.", key, flag)
