"""The item-to-item weights B of EASE (Steck, WWW 2019), at any catalogue size. A history x scores items as `x B`.

With X' = diag(count^-e) X, G = X'ᵀX' and B_jj = 0:

dense     P = (G + λI)^-1;   B_ij = -P_ij / P_jj
sparse    (G_NN + diag(λ + d G_ii)) B_Nj = G_Nj, where N holds the items with the highest G_ij / sqrt(G_ii + 2)
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.errors import InputError, require_memory
from recbole_debias.kernels.csr import Csr, dense_product
from recbole_debias.kernels.inverse import positive_definite_inverse
from recbole_debias.kernels.sparse import SparseMatrix
from recbole_debias.model.parts.neighbourhoods import Neighbourhoods

# Here a dense solve takes under a second on one core, and is about 1% more accurate.
MOST_DENSE_ITEMS = 5000
# Sparse links leave most scores at zero. This much popularity puts the popular items first among those.
TIE_BREAK = 1e-15
_DENSE_COPIES = 6  # The Gram matrix with and without λ, the best links so far, and an inverse with its parts.

_MOST_NEIGHBOURS = 300
_NEIGHBOURS_A_ROW = 15  # A rare item has fewer, which bounds the links by the number of rows.
_SHRINKAGE = 2.0  # Keeps a single shared user from making a rare item everyone's nearest.
_RIDGE_BY_COUNT = 0.25  # d
_LONGEST_HISTORY = 1000


class DenseLinks:
    """B as a full matrix."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix = matrix

    def scores(self, histories: csr_array) -> Tensor:
        """A new float32 tensor `[histories, items]`. A history's entries may be any weights."""
        return SparseMatrix(histories, self.matrix.device).multiply(self.matrix)

    def tensors(self) -> dict[str, Tensor]:
        return {"matrix": self.matrix}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], n_items: int, device: torch.device) -> Self:
        if tensors["matrix"].shape != (n_items, n_items):
            raise ValueError("its links are for another number of items")
        return cls(tensors["matrix"].to(device))


class SparseLinks:
    """B with a bounded number of entries for each item."""

    def __init__(self, matrix: Csr, device: torch.device) -> None:
        self.matrix, self.device = matrix, device

    def scores(self, histories: csr_array) -> Tensor:
        """A new float32 tensor `[histories, items]`. A history's entries may be any weights."""
        n_items = len(self.matrix.starts) - 1
        return torch.from_numpy(dense_product(Csr.of(histories), self.matrix, n_items)).to(self.device)

    def tensors(self) -> dict[str, Tensor]:
        starts, columns, values = self.matrix
        arrays = {"starts": starts, "columns": columns.view(np.int32), "values": values}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], n_items: int, device: torch.device) -> Self:
        values, columns, starts = (tensors[name].cpu().numpy() for name in ("values", "columns", "starts"))
        matrix = Csr(starts, columns, values).to_scipy(n_items, n_items)
        matrix.check_format(full_check=True)  # The kernel checks no bounds.
        return cls(Csr.of(matrix), device)


Links = DenseLinks | SparseLinks


class DenseSolver:
    """EASE itself. The Gram matrix is shared between values of λ."""

    links_class = DenseLinks
    usual_reg = 100.0
    regs: ClassVar[tuple[float, ...]] = (100.0, 300.0, 1000.0)  # Values of λ that suit most data.

    def __init__(self, train: csr_array, user_exponent: float, device: torch.device) -> None:
        n_items = train.shape[1]
        require_memory(
            _DENSE_COPIES * 4 * n_items**2,
            f"PopEASE's item-by-item matrix for {n_items - 1:,} items",
            "Drop rare items with item_inter_num_interval.",
        )
        gram = dense_product(Csr.of(train.T.tocsr()), Csr.of(_weighted(train, user_exponent)), n_items)
        self._gram = torch.from_numpy(gram).to(device)

    def solve(self, reg: float) -> DenseLinks:
        matrix = self._gram.clone()
        matrix.diagonal().add_(reg)
        try:
            inverse = self._inverted(matrix)
        except torch.linalg.LinAlgError:
            raise InputError(
                f"Bad value {reg:g} for 'ease_reg': it is too small to make the matrix invertible."
            ) from None
        return DenseLinks(inverse.div_(-inverse.diagonal()).fill_diagonal_(0))

    def solve_each(self, regs: Sequence[float]) -> Iterator[Links]:
        return map(self.solve, regs)

    def _inverted(self, matrix: Tensor) -> Tensor:
        return positive_definite_inverse(matrix)


class Format1Solver(DenseSolver):
    """A run of format 1 stores no links. They must round as they did then, or tied items would change places."""

    def _inverted(self, matrix: Tensor) -> Tensor:
        return torch.cholesky_inverse(torch.linalg.cholesky(matrix.T)).T.contiguous()


class SparseSolver:
    """Each item is regressed on its nearest items alone. Those are shared between values of λ."""

    links_class = SparseLinks
    usual_reg = 30.0
    regs: ClassVar[tuple[float, ...]] = (30.0, 100.0, 1000.0)  # Values of λ that suit most data.

    def __init__(self, train: csr_array, user_exponent: float, device: torch.device) -> None:
        self.device = device
        counts = np.bincount(train.indices, minlength=train.shape[1])
        self._order = np.argsort(-counts, kind="stable").astype(np.int32)
        plain, weighted = (
            in_short_histories(matrix[:, self._order]) for matrix in (train, _weighted(train, user_exponent))
        )
        diagonal = np.bincount(plain.indices, plain.data * weighted.data, minlength=len(counts))
        most = most_neighbours(counts[self._order])
        self._neighbourhoods = Neighbourhoods(plain, weighted, (diagonal + _SHRINKAGE) ** -0.5, most)
        self._ridge_by_count = _RIDGE_BY_COUNT * diagonal

    def solve(self, reg: float) -> Links:
        return next(self.solve_each([reg]))

    def solve_each(self, regs: Sequence[float]) -> Iterator[Links]:
        """The links for each λ. They share the gathering of every `G_NN`, which is most of the work."""
        nearest, order = self._neighbourhoods.nearest, self._order
        for weights in self._neighbourhoods.regress(np.add.outer(regs, self._ridge_by_count)):
            by_target = csr_array((weights, order[nearest.indices], nearest.indptr), nearest.shape)[np.argsort(order)]
            yield SparseLinks(Csr.of(by_target.T.tocsr()), self.device)


LinkSolver = DenseSolver | SparseSolver


def solver_class(n_items: int) -> type[DenseSolver] | type[SparseSolver]:
    """The solver that suits a catalogue of this size."""
    return DenseSolver if n_items <= MOST_DENSE_ITEMS else SparseSolver


def stored_solver_class(is_sparse: bool | None) -> type[DenseSolver] | type[SparseSolver]:
    """The solver of a stored run. Format 1 names no form."""
    if is_sparse is None:
        return Format1Solver
    return SparseSolver if is_sparse else DenseSolver


def link_solver(train: csr_array, user_exponent: float, device: torch.device) -> LinkSolver:
    """The solver that suits the catalogue's size, for the users × items matrix `train`, whose entries are positive."""
    return solver_class(train.shape[1])(train, user_exponent, device)


def most_neighbours(counts: np.ndarray) -> np.ndarray:
    """How many sparse links may lead to items with these training counts."""
    return np.minimum(_NEIGHBOURS_A_ROW * counts, _MOST_NEIGHBOURS)


def _weighted(train: csr_array, user_exponent: float) -> csr_array:
    """diag(count^-2e) X, so that G is Xᵀ times this."""
    activity = np.diff(train.indptr)
    weights = np.repeat(np.maximum(activity, 1) ** (-2.0 * user_exponent), activity)
    return csr_array(((train.data * weights).astype(np.float32), train.indices, train.indptr), train.shape)


def in_short_histories(matrix: csr_array) -> csr_array:
    """Deal each very long row out to several, as a history costs the square of its length. Rows come out sorted."""
    matrix = matrix.sorted_indices()
    lengths = np.diff(matrix.indptr)
    pieces = np.ceil(lengths / _LONGEST_HISTORY).astype(np.int64)
    user = np.repeat(np.arange(len(lengths)), lengths)
    piece = (np.cumsum(pieces) - pieces)[user] + np.arange(matrix.nnz) % pieces[user]
    return csr_array((matrix.data, (piece, matrix.indices)), shape=(pieces.sum(), matrix.shape[1]))
