"""The config of a finished run."""

from recbole_debias.config.config import Config


class StoredConfig(Config):
    """Its split and its sampler have done their work, and a metric is looked up only when it is measured.

    So a run opens and serves where its outside parts of those kinds are not registered.
    """

    needs_parts = False
