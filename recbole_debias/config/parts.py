"""Checking the split, the sampler and the metrics that the settings name. Each kind has its registry."""

from recbole_debias import registry
from recbole_debias.adapter.metric_tables import enter_metrics, registered_name, require_metric
from recbole_debias.errors import InputError, nearest
from recbole_debias.settings.schema import Settings


def check_parts(settings: Settings, model: str, is_sequential: bool) -> None:
    """Refuse an unknown part, or a split that refuses its arguments or does not suit the model."""
    name = settings.eval_args.split_name
    split = _class_with("divide", registry.splits, name, "eval_args.split", "splits.Split")(settings)
    try:
        split.check()
    except ValueError as error:
        raise InputError(f"Bad value for 'eval_args.split': {str(error).rstrip('.')}.") from None
    if is_sequential and not split.suits_sequences:
        raise InputError(f"{model} is sequential: its split is eval_args: {{split: {{LS: valid_and_test}}}}, or TS.")
    if sampling := settings.train_neg_sample_args:
        key = "train_neg_sample_args.distribution"
        _class_with("sample", registry.samplers, sampling.distribution, key, "sampler.NegativeSampler")
    for metric in settings.metrics:
        require_metric(metric)


def enter_named_metrics(metrics: list[str]) -> None:
    """Tell RecBole of those among `metrics` that are registered."""
    enter_metrics(filter(None, map(registered_name, metrics)))


def _class_with(method: str, kind: registry.Registry, name: str, key: str, base: str) -> type:
    if name not in kind:
        raise InputError(
            f"Bad value {name!r} for '{key}': there is no such {kind.kind}. {nearest(name, kind.names())} "
            f"Name one of your own as FILE.py:Class."
        )
    found = kind.get(name)
    if not (isinstance(found, type) and hasattr(found, method)):
        raise InputError(f"{name} is no {kind.kind}. Make it a subclass of recbole_debias.{base}.")
    return found
