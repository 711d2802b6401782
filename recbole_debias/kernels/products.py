"""All inner products of two sets of vectors, for ranking."""

import torch
from torch import Tensor

from recbole_debias.kernels.runtime import takes_fast_path

_LEAST_QUERIES = 32  # For fewer, oneDNN's setting up costs more than it gains.

# On AMD processors oneDNN is twice as fast as MKL, which `@` calls. torch's public way to oneDNN, `to_mkldnn`, copies
# every score once more. This operator is private, so another version or build of torch may lack it.
_ONEDNN_LINEAR = getattr(torch.ops.mkldnn, "_linear_pointwise", None)


def all_products(queries: Tensor, keys: Tensor) -> Tensor:
    """`queries @ keys.T` without a gradient.

    Args:
        queries: `[queries, size]`.
        keys: `[keys, size]`.

    Returns:
        The inner products, `[queries, keys]`.
    """
    queries, keys = queries.detach(), keys.detach()
    if _ONEDNN_LINEAR is not None and takes_fast_path(keys) and len(queries) >= _LEAST_QUERIES:
        return _ONEDNN_LINEAR(queries, keys, None, "none", [], "")  # No bias, and no activation with its settings.
    return queries @ keys.T
