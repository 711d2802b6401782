"""The layouts in which papers publish their data: adjacency lists and sparse matrices."""

import io
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from recbole_debias.data.reading.table import Layout, Table
from recbole_debias.data.reading.unpacking import check_zip
from recbole_debias.errors import InputError


def open_adjacency(path: Path, where: str, layout: Layout) -> Table:
    """A user and then all their items on each line, as for LightGCN, MACR and PAAC."""
    with io.TextIOWrapper(pa.input_stream(path), encoding=layout.encoding) as text:
        lines = pa.array(text.read().lstrip("\ufeff").split("\n"), pa.large_string())
    lines = pc.utf8_trim_whitespace(pc.replace_substring(lines, layout.separator or ",", " "))
    cells = pc.utf8_split_whitespace(lines.filter(pc.not_equal(lines, "")))
    users, items = pc.list_element(cells, 0), pc.list_slice(cells, 1)
    counts = users.value_counts()
    # In lines of `user item rating`, the rating would pass for an item.
    if repeated := counts.field("values").filter(pc.greater(counts.field("counts"), 1)):
        raise InputError(
            f"{where} is no adjacency list: the user '{repeated[0]}' has several lines. If it is a table, give "
            "--adjacency=false, and for one without a header its columns, such as --columns=user_id,item_id,rating."
        )
    return _pairs(where, layout, users.take(pc.list_parent_indices(items)), items.flatten())


def open_matrix(path: Path, where: str, layout: Layout) -> Table:
    """Users × items as `scipy.sparse.save_npz` writes it. SciPy loads it with pickles refused."""
    check_zip(path)
    try:
        matrix = scipy.sparse.load_npz(path).tocoo()
    except (ValueError, NotImplementedError) as error:
        raise InputError(f"{where} is not a sparse matrix of numbers as SciPy saves it: {error}") from None
    return _pairs(where, layout, pa.array(matrix.row), pa.array(matrix.col), value=pa.array(matrix.data))


def _pairs(where: str, layout: Layout, users: pa.Array, items: pa.Array, **others: pa.Array) -> Table:
    user, item = (layout.wanted[role].names[0] for role in ("user", "item"))
    return Table.of(where, pa.table({user: users, item: items, **others}))
