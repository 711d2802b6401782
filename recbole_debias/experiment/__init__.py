"""Searches and comparisons, on Ray. Ray is imported only once one of them starts."""

from recbole_debias.cluster.ray_runtime import ray_session
from recbole_debias.experiment.comparison import compare
from recbole_debias.experiment.search import tune
from recbole_debias.experiment.workers import trainable

__all__ = ["compare", "ray_session", "trainable", "tune"]
