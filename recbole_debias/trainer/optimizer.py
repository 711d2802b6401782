"""Adam that moves only the rows in a batch, and keeps a moving average of the weights to rank with."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from recbole_debias.kernels.adam import AdamStep, adam_rows
from recbole_debias.kernels.take_rows import take_rows
from recbole_debias.trainer.averaging import Averaging


class _Moments(NamedTuple):
    """Adam's running means of the gradient and of its square."""

    mean: Tensor
    square: Tensor


class RowAdam(Averaging):
    """`torch.optim.Adam`, and `torch.optim.SparseAdam` for a step that reads `table` through `lookup`.

    The other parameters are moved into one row, to take one step between them.
    It is no subclass because creating a torch optimiser imports torch's compiler, which takes a second.
    """

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        table: nn.Parameter | None,
        rate: float,
        betas: tuple[float, float],
        decay: float,
    ) -> None:
        self.table, self.others = table, [one for one in parameters if one is not table]
        self.param_groups = [{"lr": rate}]
        self.betas, self.decay, self.steps = betas, decay, 0
        self.weights = [] if table is None else [table.data]
        if self.others:
            self.weights.append(nn.utils.parameters_to_vector(self.others).detach()[None])
            self._point_at(self.weights)
        self.rows = [torch.arange(len(table), device=table.device) for table in self.weights]
        self.moments = [_Moments(torch.zeros_like(table), torch.zeros_like(table)) for table in self.weights]
        self.averages: list[Tensor] = []  # One for each of `weights`, while the average is on.
        self._looked_up: list[tuple[Tensor, Tensor]] = []  # This step's rows, each time with their copy.

    def average_over(self, epochs: float, steps_per_epoch: int) -> None:
        super().average_over(epochs, steps_per_epoch)
        if not self.span:
            self.averages = []
        elif not self.averages:
            self.averages = [weights.clone() for weights in self.weights]

    def _point_at(self, weights: Sequence[Tensor]) -> None:
        """Make the model's parameters views of these tensors."""
        if self.table is not None:
            self.table.data = weights[0]
        if self.others:
            nn.utils.vector_to_parameters(weights[-1][0], self.others)

    def lookup(self, rows: Tensor) -> Tensor:
        """A copy of some distinct rows of the table. The next step moves them by the gradient of that copy."""
        vectors = take_rows(self.weights[0], rows)
        if torch.is_grad_enabled():
            self._looked_up.append((rows, vectors.requires_grad_()))
        return vectors

    def zero_grad(self) -> None:
        for parameter in self.others if self.table is None else (self.table, *self.others):
            parameter.grad = None

    def _gradients(self) -> Iterator[tuple[Tensor, Tensor]]:
        """For each of `weights`, the rows to move and their gradient."""
        if self.table is not None:
            yield self._table_gradient(self.table)
        if self.others:
            pieces = [torch.zeros_like(one) if one.grad is None else one.grad for one in self.others]
            yield self.rows[-1], nn.utils.parameters_to_vector(pieces)[None]

    def _table_gradient(self, table: nn.Parameter) -> tuple[Tensor, Tensor]:
        """A loss that reads the table in more than one `lookup`, or directly, gets a step on all rows."""
        pieces = [(rows, vectors.grad) for rows, vectors in self._looked_up if vectors.grad is not None]
        self._looked_up = []
        if len(pieces) == 1 and table.grad is None:
            return pieces[0]
        gradient = torch.zeros_like(table) if table.grad is None else table.grad
        for rows, piece in pieces:
            gradient.index_add_(0, rows, piece)
        return self.rows[0], gradient

    def step(self) -> None:
        self.steps += 1
        step = AdamStep(self.steps, self.param_groups[0]["lr"], *self.betas, self.decay)
        for weights, moments, (rows, gradient) in zip(self.weights, self.moments, self._gradients(), strict=True):
            adam_rows(weights, moments.mean, moments.square, rows, gradient, step)
        if self.span and self.steps % self.interval == 0:
            for average, weights in zip(self.averages, self.weights, strict=True):
                average.lerp_(weights, 1 - self._kept(self.interval))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        if self.span:
            kept = self._kept(self.steps % self.interval)
            self._point_at([now.lerp(average, kept) for now, average in zip(self.weights, self.averages, strict=True)])
        try:
            yield
        finally:
            self._point_at(self.weights)

    def state_dict(self) -> dict[str, Any]:
        """In the layout of a torch optimiser's, so that one checkpoint format serves both."""
        state = {number: moments._asdict() for number, moments in enumerate(self.moments)}
        for number, average in enumerate(self.averages):
            state[number]["average"] = average
        return {"state": state, "param_groups": [{**self.param_groups[0], "steps": self.steps}]}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        [group] = saved["param_groups"]
        self.param_groups[0]["lr"], self.steps = group["lr"], group["steps"]
        self.averages = []
        for number, moments in enumerate(self.moments):
            state = saved["state"][number]
            moments.mean.copy_(state["mean"])
            moments.square.copy_(state["square"])
            if "average" in state:
                self.averages.append(torch.empty_like(moments.mean).copy_(state["average"]))
