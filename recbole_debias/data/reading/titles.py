"""Item titles, from a table of items or from the interactions themselves."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_debias.data.reading import names, values
from recbole_debias.data.reading.formats import open_table
from recbole_debias.data.reading.table import Layout, require
from recbole_debias.settings.schema import DataSettings

_LEAST_AGREEMENT = 0.6


def read_titles(path: Path, settings: DataSettings) -> pd.Series:
    """Titles by item id."""
    wanted = {"item": names.catalogue_id(settings), "title": names.Column(names.TITLES, "item_file")}
    order = ["item_id", "title", "genres"]
    with open_table(path, Layout(wanted, settings.encoding, double_colon_names=order, quoted=settings.quoted)) as table:
        places = require(table.header, wanted, table.where)
        items, cells = table.read([places["item"], places["title"]])
        titles = pd.Series(cells.cast(pa.string()).to_numpy(), np.asarray(values.ids(items, "item")))
    return titles[~titles.index.duplicated()]


def usual_titles(items: pd.Categorical, cells: pa.ChunkedArray) -> pd.Series | None:
    """Each item's most frequent title. `None` if its rows disagree, as with titles of reviews or names of users."""
    texts, places = values.distinct_text(cells)
    has_title = texts.notna().to_numpy()[places]
    pairs = items.codes[has_title].astype(np.int64) * len(texts) + places[has_title]
    counts = pd.Series(pairs).value_counts(sort=False).sort_values(ascending=False, kind="stable")
    item, text = np.divmod(counts.index.to_numpy(), len(texts))
    is_usual = ~pd.Index(item).duplicated()
    # An item's first row agrees with itself, and shows nothing.
    agreeing, compared = counts[is_usual].sum() - is_usual.sum(), len(pairs) - is_usual.sum()
    if not len(pairs) or agreeing < _LEAST_AGREEMENT * compared:
        return None
    return pd.Series(texts.to_numpy()[text[is_usual]], items.categories[item[is_usual]])
