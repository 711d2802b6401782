"""Inner products through a gate that depends on both vectors, with no tensor of gathered vectors in between."""

import numpy as np
import torch
from torch import Tensor

from recbole_debias.kernels.runtime import array, index_ahead, parallel, prange, takes_fast_path
from recbole_debias.kernels.strips import WIDTH, add_scaled, divide, dot, filled, multiply, prefetch, read

_MOST_LOGIT = 40.0  # The product of two such exponentials is still a finite float32.


class GatedKeys:
    """Vectors with their share of a gate's logits. Nothing here has a gradient.

    Args:
        keys: `[keys, layers, size]`.
        logits: Likewise.
    """

    def __init__(self, keys: Tensor, logits: Tensor) -> None:
        self.keys, self.odds = keys.detach(), _odds(logits)

    def products(self, queries: Tensor, logits: Tensor, candidates: Tensor, level: float) -> Tensor:
        """`<query, key (level - σ(query's logits + key's logits))>` on each layer.

        Args:
            queries: `[batch, layers, size]`.
            logits: The queries' share of the logits, likewise.
            candidates: For each query, row numbers of the keys, `[candidates, batch]`.
            level: What the gate is taken from.

        Returns:
            The products, `[batch, layers, candidates]`.
        """
        if not takes_fast_path(queries):
            return self.products_torch(queries, logits, candidates, level)
        products = torch.zeros(*queries.shape[:2], len(candidates))
        lists = (array(x).reshape(-1, x.shape[2]) for x in (queries, _odds(logits), self.keys, self.odds))
        _gated_dot(*lists, array(candidates), level, products.numpy())
        return products

    def products_torch(self, queries: Tensor, logits: Tensor, candidates: Tensor, level: float) -> Tensor:
        """`products` in plain torch."""
        gates = 1 / (1 + _odds(logits) * self.odds[candidates])
        return (queries.detach() * self.keys[candidates] * (level - gates)).sum(3).permute(1, 2, 0)


def _odds(logits: Tensor) -> Tensor:
    """exp(-x). As σ(a + b) = 1 / (1 + exp(-a) exp(-b)), no exponential is then taken for a pair."""
    return logits.detach().clamp(-_MOST_LOGIT, _MOST_LOGIT).neg_().exp_()


@parallel
def _gated_dot(
    queries: np.ndarray,
    query_odds: np.ndarray,
    keys: np.ndarray,
    key_odds: np.ndarray,
    candidates: np.ndarray,
    level: float,
    products: np.ndarray,
) -> None:
    """Add to `products`. Each table is one list of vectors, in which row n has layer l at `n * layers + l`."""
    batch, layers, _ = products.shape
    for example in prange(batch):
        coming = index_ahead(example, batch, 1)
        for layer in range(layers):
            row = layers * np.int64(example) + layer
            for column in range(0, queries.shape[1], WIDTH):
                query, odds = read(queries, row, column), read(query_odds, row, column)
                for n in range(len(candidates)):
                    prefetch(keys, layers * candidates[n, coming] + layer, column)
                    prefetch(key_odds, layers * candidates[n, coming] + layer, column)
                    key = layers * candidates[n, example] + layer
                    gate = divide(filled(1), add_scaled(filled(1), 1, multiply(odds, read(key_odds, key, column))))
                    gated = multiply(read(keys, key, column), add_scaled(filled(level), -1, gate))
                    products[example, layer, n] += dot(query, gated)
