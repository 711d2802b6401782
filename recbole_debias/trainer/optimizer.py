"""Adam that moves only the rows in a batch, and keeps a moving average of the weights to rank with."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from recbole_debias.kernels.adam import AdamState, AdamStep, adam_rows


class RowAdam:
    """`torch.optim.SparseAdam` for a sparse gradient and `torch.optim.Adam` for a dense one, with their interface.

    Only `tables` may have sparse gradients. The other parameters are moved into one row, to take one step between them.
    It is no subclass because creating a torch optimiser imports torch's compiler, which takes a second.
    """

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        tables: Sequence[nn.Parameter],
        rate: float,
        betas: tuple[float, float],
        decay: float,
    ) -> None:
        self.tables, self.others = tables, [one for one in parameters if one not in set(tables)]
        self.param_groups = [{"lr": rate}]
        self.betas, self.decay, self.keep, self.steps = betas, decay, 0.0, 0
        self.weights = [table.data for table in tables]
        if self.others:
            self.weights.append(nn.utils.parameters_to_vector(self.others).detach()[None])
            self._point_at(self.weights)
        self.rows = [torch.arange(len(table), device=table.device) for table in self.weights]
        self.state = [
            AdamState(torch.zeros_like(table), torch.zeros_like(table), table.clone(), torch.zeros_like(rows))
            for table, rows in zip(self.weights, self.rows, strict=True)
        ]

    def _point_at(self, weights: Sequence[Tensor]) -> None:
        for table, values in zip(self.tables, weights, strict=False):
            table.data = values
        if self.others:
            nn.utils.vector_to_parameters(weights[-1][0], self.others)

    def zero_grad(self) -> None:
        for parameter in (*self.tables, *self.others):
            parameter.grad = None

    def step(self) -> None:
        self.steps += 1
        step = AdamStep(self.steps, self.param_groups[0]["lr"], *self.betas, self.decay, self.keep)
        gradients = [table.grad for table in self.tables]
        if self.others:
            pieces = [torch.zeros_like(one) if one.grad is None else one.grad for one in self.others]
            gradients.append(nn.utils.parameters_to_vector(pieces)[None])
        for weights, state, rows, gradient in zip(self.weights, self.state, self.rows, gradients, strict=True):
            assert gradient is not None
            if gradient.is_sparse:  # The backbone asks for distinct rows once a step, so there is nothing to sum.
                rows, gradient = gradient._indices()[0], gradient._values()
            adam_rows(weights, state, rows, gradient, step)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Put the moving average in place of the weights for a while."""
        self._point_at(
            [
                weights.lerp(state.average, torch.pow(self.keep, self.steps - state.averaged_at)[:, None])
                for weights, state in zip(self.weights, self.state, strict=True)
            ]
        )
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
