"""All inner products of two sets of vectors, for ranking."""

import torch
from torch import Tensor

_LEAST_QUERIES = 32  # For fewer, oneDNN's setting up costs more than it gains.


def all_products(queries: Tensor, keys: Tensor) -> Tensor:
    """`queries @ keys.T` without a gradient. On AMD processors oneDNN is twice as fast as MKL, which `@` calls."""
    if keys.is_cpu and len(queries) >= _LEAST_QUERIES and torch.backends.mkldnn.is_available():
        return torch.ops.mkldnn._linear_pointwise(queries.detach(), keys.detach(), None, "none", [], "")
    return queries.detach() @ keys.detach().T
