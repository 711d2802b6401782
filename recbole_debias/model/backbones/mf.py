"""Matrix factorisation: a node's vectors are its row of the table."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

from recbole_debias.model.backbones.base import Backbone, Lookup


class MF(Backbone):
    """A step reads only the rows of its batch, so our Adam can move those alone, with no dense gradient."""

    reads_graph_settings = False
    _lookup: Lookup | None = None

    def encode(self, nodes: Tensor | None, predicted: Tensor | None) -> Tensor:
        if nodes is None:
            return self.table
        return self._lookup(nodes) if self._lookup else self.table.index_select(0, nodes)

    def before_propagation(self, nodes: Tensor, vectors: Tensor) -> Tensor:
        """Nothing is propagated, and a second look at the table would make the step move all of its rows."""
        return vectors.flatten(1)

    @contextmanager
    def reading_table_by(self, lookup: Lookup) -> Iterator[None]:
        self._lookup = lookup
        try:
            yield
        finally:
            self._lookup = None
