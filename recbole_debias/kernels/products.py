"""All inner products of two sets of vectors, for ranking."""

import torch
from torch import Tensor

from recbole_debias.kernels.runtime import takes_fast_path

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
    if _ONEDNN_LINEAR is None or not takes_fast_path(keys):
        return queries @ keys.T
    if len(queries) == 1:  # oneDNN sums a lone row in another order, and a user's near ties would change places.
        return all_products(queries.repeat(2, 1), keys)[:1]
    return _ONEDNN_LINEAR(queries, keys, None, "none", [], "")  # No bias, and no activation with its settings.
