"""From files to split rows, and from rows to RecBole's data sets and loaders."""

from recbole_debias.data.dataset import Dataset, create_dataset
from recbole_debias.data.loaders import data_preparation

__all__ = ["Dataset", "create_dataset", "data_preparation"]
