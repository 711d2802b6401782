"""What a finished run is for: recommending, evaluating and exporting. And splits for other tools."""

from recbole_debias.serving.run import Run, evaluate, export, load, recommend
from recbole_debias.serving.split_files import split

__all__ = ["Run", "evaluate", "export", "load", "recommend", "split"]
