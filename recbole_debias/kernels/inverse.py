"""The inverse of a large positive definite matrix, by halves.

Nearly all of that work is in plain matrix products, so it takes half the time of LAPACK's (see `products.py`).
"""

import torch
from torch import Tensor

from recbole_debias.kernels.products import all_products

_MOST_ROWS_AT_ONCE = 384


def positive_definite_inverse(matrix: Tensor) -> Tensor:
    """The inverse of a symmetric `matrix [n, n]`, as a new tensor.

    Raises:
        torch.linalg.LinAlgError: It is not positive definite, to the precision of its numbers.
    """
    if len(matrix) <= _MOST_ROWS_AT_ONCE:
        return torch.cholesky_inverse(torch.linalg.cholesky(matrix)).contiguous()
    # For the matrix [[A, Cᵀ], [C, D]], with W = C A⁻¹ and S = D - W Cᵀ, the inverse is
    # [[A⁻¹ + Wᵀ S⁻¹ W, -Wᵀ S⁻¹], [-S⁻¹ W, S⁻¹]].
    first, second = slice(None, len(matrix) // 2), slice(len(matrix) // 2, None)
    a_inverse, c = positive_definite_inverse(matrix[first, first]), matrix[second, first].contiguous()
    w = all_products(c, a_inverse)
    s_inverse = positive_definite_inverse(matrix[second, second] - all_products(w, c))
    w_transposed = w.T.contiguous()
    corner = all_products(w_transposed, s_inverse).neg_()

    inverse = torch.empty_like(matrix)
    torch.sub(a_inverse, all_products(corner, w_transposed), out=inverse[first, first])
    inverse[first, second], inverse[second, first], inverse[second, second] = corner, corner.T, s_inverse
    return inverse
