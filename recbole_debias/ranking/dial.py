"""What the dial does to scores. It makes PDA's idea (Zhang et al., SIGIR 2021) general: the model says what a user
likes, and ranking decides how much popularity goes into the lists.

    final(u, i) = s(u, i) + b_i
    b_i = -γ ln p_i - c / p_i + δ a_i + β ln((r_i + 1) / p_i) - η ln(1 + e_i / 10ē)

p is the item's training count, a its approval, r its count decayed by age, e its slots in all users' lists and ē their
mean. s must be on a log scale, so a score that is a sum of evidence, as EASE's is, has its logarithm taken first.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recbole_debias.data.rows import Rows
from recbole_debias.data.training_rows import TrainingRows


@dataclass(frozen=True)
class Setting:
    """The dial's coefficients. They carry over to a model that is trained again; the defaults change nothing."""

    floor: float | None = None  # With one, s is ln(max(score, 0) + floor).
    discount: float = 0.0  # γ; below 0 it puts popularity in.
    distrust: float = 0.0  # c
    approval: float = 0.0  # δ
    trend: float = 0.0  # β
    half_life: float | None = None  # Of r, in the unit of the data's times.
    price: float = 0.0  # η
    unit: float = 1.0  # The gain in s that makes an item e times as likely. It carries the price over to counts.

    def on_log_scale(self, scores: Tensor) -> Tensor:
        """Turn the scores into s, in place."""
        return scores if self.floor is None else scores.clamp_(min=0).add_(self.floor).log_()

    def offsets(self, rows: Rows | TrainingRows) -> np.ndarray:
        """Each item's b without its price, which takes the lists of all users to work out."""
        weights = np.array([self.discount, self.distrust, self.approval, self.trend], np.float32)
        return weights @ item_terms(rows, self.half_life) + rows.barred


def item_terms(rows: Rows | TrainingRows, half_life: float | None) -> np.ndarray:
    """`[4, items]`: what γ, c, δ and β multiply. Without a half-life there is no trend."""
    count = np.maximum(rows.popularity, 1)
    trend = np.zeros(len(count)) if half_life is None else np.log((rows.recent_popularity(half_life) + 1) / count)
    return np.stack([-np.log(count), -1 / count, rows.approval, trend]).astype(np.float32)


@dataclass(frozen=True)
class Dial:
    """A setting, worked out for one model's rows."""

    setting: Setting
    offsets: Tensor  # Each item's b, on the model's device.

    def apply(self, scores: Tensor) -> Tensor:
        """Turn a model's scores `[B, items]` into the final ones, in place."""
        return self.setting.on_log_scale(scores).add_(self.offsets)

    def applied_to(self, scores: Tensor) -> Tensor:
        """The final scores as a new tensor, for a caller that also needs the model's own."""
        return self.apply(scores.clone())


def unpriced_dial(setting: Setting, rows: Rows, device: torch.device) -> Dial:
    """The dial of a setting without its price, which needs no lists to work out."""
    return Dial(setting, torch.from_numpy(setting.offsets(rows)).to(device))
