"""What a finished run is for: recommending, finding similar items, evaluating and exporting. And splits for others."""

from recbole_debias.serving.run import Run
from recbole_debias.serving.split_files import split
from recbole_debias.serving.verbs import evaluate, recommend, similar

__all__ = ["Run", "evaluate", "recommend", "similar", "split"]
