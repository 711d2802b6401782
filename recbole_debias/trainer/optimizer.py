"""Adam that moves only the rows in a batch, and keeps a moving average of the weights to rank with."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from recbole_debias.kernels.adam import AdamStep, adam_rows
from recbole_debias.kernels.take_rows import take_rows
from recbole_debias.trainer.averaging import Averaging


class _State(NamedTuple):
    mean: Tensor
    square: Tensor
    average: Tensor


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
        self.state = [_State(torch.zeros_like(table), torch.zeros_like(table), table.clone()) for table in self.weights]
        self._looked_up: tuple[Tensor, Tensor] | None = None

    def _point_at(self, weights: Sequence[Tensor]) -> None:
        if self.table is not None:
            self.table.data = weights[0]
        if self.others:
            nn.utils.vector_to_parameters(weights[-1][0], self.others)

    def lookup(self, rows: Tensor) -> Tensor:
        """A copy of some distinct rows of the table. The next step moves them by the gradient of that copy."""
        vectors = take_rows(self.weights[0], rows)
        if torch.is_grad_enabled():
            assert self._looked_up is None, "A step may look the table up only once."
            self._looked_up = rows, vectors.requires_grad_()
        return vectors

    def zero_grad(self) -> None:
        for parameter in self.others if self.table is None else (self.table, *self.others):
            parameter.grad = None

    def _gradients(self) -> Iterator[tuple[Tensor, Tensor | None]]:
        if self.table is not None:
            (rows, vectors), self._looked_up = self._looked_up or (self.rows[0], self.table), None
            yield rows, vectors.grad
        if self.others:
            pieces = [torch.zeros_like(one) if one.grad is None else one.grad for one in self.others]
            yield self.rows[-1], nn.utils.parameters_to_vector(pieces)[None]

    def step(self) -> None:
        self.steps += 1
        step = AdamStep(self.steps, self.param_groups[0]["lr"], *self.betas, self.decay)
        for weights, state, (rows, gradient) in zip(self.weights, self.state, self._gradients(), strict=True):
            assert gradient is not None
            adam_rows(weights, state.mean, state.square, rows, gradient, step)
            if self.span and self.steps % self.interval == 0:
                state.average.lerp_(weights, 1 - self._kept(self.interval))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Put the moving average in place of the weights for a while."""
        if self.span:
            kept = self._kept(self.steps % self.interval)
            self._point_at([now.lerp(state.average, kept) for now, state in zip(self.weights, self.state, strict=True)])
        try:
            yield
        finally:
            self._point_at(self.weights)

    def state_dict(self) -> dict[str, Any]:
        state = {number: state._asdict() for number, state in enumerate(self.state)}
        return {"state": state, "param_groups": [{**self.param_groups[0], "steps": self.steps}]}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        [group] = saved["param_groups"]
        self.param_groups[0]["lr"], self.steps = group["lr"], group["steps"]
        for number, state in enumerate(self.state):
            for name, tensor in state._asdict().items():
                tensor.copy_(saved["state"][number][name])
