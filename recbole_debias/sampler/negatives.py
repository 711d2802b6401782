"""What a sampler is. No negative is ever padding or an item that its user has in training."""

import numpy as np
import torch
from scipy.sparse import csr_array

from recbole_debias import registry
from recbole_debias.errors import InputError
from recbole_debias.kernels.draw import SamplingTable, draw
from recbole_debias.settings.schema import NegativeSampling


class NegativeSampler:
    """Draws negatives by a weight for each item. A subclass needs only `weights`; see docs/extending-parts.md.

    Attributes:
        train: The training likes, users × items. A sampler sees no other rows.
        counts: Each item's training count, shape [items]. Item 0 is padding.
        settings: `train_neg_sample_args`.
    """

    def __init__(self, train: csr_array, settings: NegativeSampling) -> None:
        self.train, self.settings = train, settings
        self.counts = np.bincount(train.indices, minlength=train.shape[1])
        self.order = (1 + np.argsort(self.counts[1:], kind="stable")).astype(np.int32)  # Real items, rarest first.
        self.edges = np.r_[0, np.cumsum(self._checked_weights()[self.order])]

    def weights(self) -> np.ndarray:
        """How likely each item is to be drawn, in any unit, shape [items]. That of every real item is above 0."""
        raise NotImplementedError

    def sampling_table(self, margin_scale: float) -> SamplingTable:
        """The candidates of each positive in this epoch. Override it where they depend on the positive's count."""
        return table_of_all_items(self.order, self.edges)

    def sample(self, count: int, margin_scale: float, device: torch.device) -> torch.Tensor:
        """`count` negatives for each training row, shape [rows, count]. The seed comes from torch's generator."""
        seed = int(torch.randint(2**62, ()))
        return draw(self.sampling_table(margin_scale), self.train, self.train, count, seed, device)

    def check_draw(self, negatives: torch.Tensor, count: int) -> None:
        """Refuse what an overridden `sample` gave if it is of no use: compiled losses do not check their indices."""
        shape = (self.train.nnz, count)
        is_table = isinstance(negatives, torch.Tensor) and negatives.shape == shape
        if not (is_table and negatives.min() >= 0 and negatives.max() < len(self.counts)):
            raise InputError(f"The sampler {self.settings.distribution} must give a tensor of items, of shape {shape}.")

    def _checked_weights(self) -> np.ndarray:
        """The compiled draw trusts its table, so a bad weight must not reach it."""
        weights = np.asarray(self.weights(), float)
        if weights.shape != self.counts.shape or not (np.isfinite(weights[1:].sum()) and (weights[1:] > 0).all()):
            raise InputError(
                f"The sampler {self.settings.distribution} must give {len(self.counts):,} weights, one for each of "
                "its counts, and all but the first must be finite and above 0."
            )
        return weights


def build_sampler(train: csr_array, settings: NegativeSampling) -> NegativeSampler:
    """The sampler that `settings.distribution` names, over the training likes."""
    return registry.samplers.get(settings.distribution)(train, settings)


def table_of_all_items(order: np.ndarray, edges: np.ndarray) -> SamplingTable:
    """The table in which every item is a candidate for every positive."""
    nothing = np.zeros(len(order) + 1, np.int64)
    return SamplingTable(order, edges, nothing, nothing, nothing.astype(float))
