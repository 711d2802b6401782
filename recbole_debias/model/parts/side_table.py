"""Vectors that a method trains beside its model, for a loss and in epochs of their own."""

import torch
from torch import Tensor, nn

from recbole_debias.kernels.adam import AdamStep, adam_rows

_BETAS = (0.9, 0.999)


class SideTable(nn.Module):
    """A table with its own Adam. It is no parameter, as the trainer's weight decay would erase it while it is frozen.

    All its state is in buffers, so it is stored and resumed with the model.

    Args:
        sizes: The numbers of rows for users and, after those, for items. Each part starts as Xavier-normal.
        width: The size of a vector.
        rate: Adam's learning rate.
    """

    vectors: Tensor
    means: Tensor
    squares: Tensor
    steps: Tensor

    def __init__(self, sizes: tuple[int, int], width: int, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.register_buffer("vectors", torch.cat([nn.init.xavier_normal_(torch.empty(n, width)) for n in sizes]))
        self.register_buffer("means", torch.zeros_like(self.vectors))
        self.register_buffer("squares", torch.zeros_like(self.vectors))
        self.register_buffer("steps", torch.zeros(1))

    def has_learned(self, epochs: int, steps_an_epoch: float) -> bool:
        """Whether it has taken the steps of so many epochs.

        An update makes the table anew and skips the first epochs. By its own steps, the table then catches up.
        """
        return not epochs or int(self.steps) >= epochs * steps_an_epoch

    def read(self, rows: Tensor) -> Tensor:
        """A copy of some distinct rows, `[rows, 1, width]`."""
        return self.vectors.index_select(0, rows)[:, None]

    def descend(self, rows: Tensor, copy: Tensor, loss: Tensor) -> None:
        """Take one step against the gradient of `loss`, which was computed from that `copy` of the `rows`."""
        [gradient] = torch.autograd.grad(loss, copy)
        self.steps += 1
        step = AdamStep(int(self.steps), self.rate, *_BETAS, weight_decay=0.0)
        adam_rows(self.vectors, self.means, self.squares, rows, gradient.flatten(1), step)
