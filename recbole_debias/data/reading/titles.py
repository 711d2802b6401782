"""What is known of items: the columns of an item file, or the titles in the interactions themselves."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_debias.data.reading import names, values
from recbole_debias.data.reading.formats import open_table
from recbole_debias.data.reading.table import Layout, require
from recbole_debias.errors import InputError
from recbole_debias.settings.schema import DataSettings

_LEAST_AGREEMENT = 0.6


def read_item_file(path: Path, settings: DataSettings) -> tuple[pd.DataFrame, str | None]:
    """All other columns as text by item id, and the name of the one that holds titles."""
    wanted = {"item": names.catalogue_id(settings), "title": names.Column(names.TITLES)}
    order = ["item_id", "title", "genres"]
    with open_table(path, Layout(wanted, settings.encoding, double_colon_names=order, quoted=settings.quoted)) as table:
        places = require(table.header, wanted, table.where)
        if len(table.header) == 1:
            raise InputError(f"{table.where} has item ids, but no column of titles or of anything else.")
        header = [names.shown(name) for name in table.header]
        columns = table.read(range(len(header)))
        ids = np.asarray(values.ids(columns[places["item"]], "item"))
        texts = {header[place]: _as_text(cells) for place, cells in enumerate(columns) if place != places["item"]}
        atomic_lists = [place for place, name in enumerate(table.header) if str(name).endswith(":token_seq")]
    items = pd.DataFrame(texts, ids)
    for place in set(atomic_lists) - set(places.values()):  # RecBole keeps a title as a list of words, too.
        items[header[place]] = items[header[place]].str.replace(settings.seq_separator, "|")
    return items[~items.index.duplicated()], header[places["title"]] if "title" in places else None


def _as_text(cells: pa.ChunkedArray) -> np.ndarray:
    """A cell that is a list, as of categories, has its entries joined by `|`."""
    if not pa.types.is_nested(cells.type):
        return cells.cast(pa.string()).to_numpy()
    return np.array(["|".join(map(str, cell or ())) for cell in cells.to_pylist()], object)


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
