"""What every format is read into, and how a column is found in it."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from recbole_debias.data.reading.names import Column, plain
from recbole_debias.errors import InputError

TITLE_LINES = 100  # How far down the header may be.
HEAD_ROWS = 5000
_BATCH_ROWS = 20_000
_MOST_COLUMNS = 2000

Reader = Callable[[Sequence[int]], list[pa.ChunkedArray]]


@dataclass(frozen=True)
class Layout:
    """What a reader needs to know besides the file."""

    wanted: Mapping[str, Column] = field(default_factory=dict)  # By role. The header is the row that names them.
    encoding: str = "utf-8"
    separator: str | None = None
    names: Sequence[str] | None = None  # For a file with no header.
    double_colon_names: Sequence[str] = ()  # MovieLens files have no header, but a fixed order.
    quoted: bool = True
    adjacency: bool = False
    may_be_empty: bool = False  # A header with no rows is a table too.

    def missing_from(self, header: Sequence[object], where: str) -> int:
        """How many of the required columns this header lacks."""
        required = {role: column for role, column in self.wanted.items() if column.setting}
        return len(required) - len(match(header, required, where))


@dataclass(frozen=True)
class Table:
    """Columns are read only when asked for, by place. Those of a text file are text, exactly as typed."""

    where: str
    header: Sequence[str]
    read: Reader
    read_head: Reader  # The first rows only, for a look at a column whose name says nothing.

    @classmethod
    def of(cls, where: str, table: pa.Table) -> Table:
        return cls(
            where,
            table.column_names,
            lambda places: [table[place] for place in places],
            lambda places: [table[place][:HEAD_ROWS] for place in places],
        )


def from_records(records: Iterable[Mapping[str, str | None]], where: str) -> pa.Table:
    """A text column for each key that any record has."""
    records, batches, names = iter(records), [], {}  # type: ignore[var-annotated]
    while batch := list(itertools.islice(records, _BATCH_ROWS)):
        names |= dict.fromkeys(itertools.chain.from_iterable(batch))
        if len(names) > _MOST_COLUMNS:
            raise InputError(f"{where} has over {_MOST_COLUMNS:,} columns, which is the limit.")
        batches.append(pa.Table.from_pylist(batch, pa.schema([(name, pa.string()) for name in names])))
    if not batches:
        raise InputError(f"{where} has no rows.")
    return pa.concat_tables(batches, promote_options="default")


def match(header: Sequence[object], wanted: Mapping[str, Column], where: str) -> dict[str, int]:
    """The place of each wanted column that the header has."""
    plain_header = [plain(name) for name in header]
    places = {}
    for role, column in wanted.items():
        if name := next((name for name in column.plain_names if name in plain_header), None):
            if plain_header.count(name) > 1:
                raise InputError(f"{where} has two columns named '{header[plain_header.index(name)]}'. Rename one.")
            places[role] = plain_header.index(name)
    return places


def require(header: Sequence[object], wanted: Mapping[str, Column], where: str) -> dict[str, int]:
    places = match(header, wanted, where)
    for role, column in wanted.items():
        if column.setting and role not in places:
            names = [str(name)[:40] for name in header[:20]]
            advice = f"Name it with --{column.setting}, or give a file without a header --columns=user_id,item_id."
            if role == "user":
                advice += " If each line holds a user and then all their items, give --adjacency=true."
            raise InputError(f"Found no column '{column.names[0]}' in {where}, whose header reads {names}. {advice}")
    return places
