"""Adam that moves only the rows in a batch, and keeps a moving average of the weights to rank with."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from recbole_debias.kernels.adam import AdamState, AdamStep, adam_rows


def _as_table(tensor: Tensor) -> Tensor:
    return tensor.view(-1, tensor.shape[-1])


class RowAdam:
    """`torch.optim.SparseAdam` for a sparse gradient and `torch.optim.Adam` for a dense one, with their interface.

    It is no subclass because creating a torch optimiser imports torch's compiler, which takes a second.
    """

    def __init__(
        self, parameters: Iterable[nn.Parameter], rate: float, betas: tuple[float, float], decay: float
    ) -> None:
        self.parameters = list(parameters)
        self.param_groups = [{"lr": rate}]
        self.betas, self.decay, self.keep, self.steps = betas, decay, 0.0, 0
        tables = [_as_table(parameter.data) for parameter in self.parameters]
        self.rows = [torch.arange(len(table), device=table.device) for table in tables]
        self.state = [
            AdamState(torch.zeros_like(table), torch.zeros_like(table), table.clone(), torch.zeros_like(rows))
            for table, rows in zip(tables, self.rows, strict=True)
        ]

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def step(self) -> None:
        self.steps += 1
        step = AdamStep(self.steps, self.param_groups[0]["lr"], *self.betas, self.decay, self.keep)
        for parameter, state, rows in zip(self.parameters, self.state, self.rows, strict=True):
            if (gradient := parameter.grad) is not None:
                if gradient.is_sparse:  # The backbone asks for distinct rows once a step, so there is nothing to sum.
                    rows, gradient = gradient._indices()[0], gradient._values()
                adam_rows(_as_table(parameter.data), state, rows, _as_table(gradient.contiguous()), step)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Put the moving average in place of the weights for a while."""
        weights = [parameter.data for parameter in self.parameters]
        for parameter, state in zip(self.parameters, self.state, strict=True):
            kept = torch.pow(self.keep, self.steps - state.averaged_at)
            parameter.data = _as_table(parameter.data).lerp(state.average, kept[:, None]).view_as(parameter)
        try:
            yield
        finally:
            for parameter, own in zip(self.parameters, weights, strict=True):
                parameter.data = own

    def state_dict(self) -> dict[str, Any]:
        state = {number: state._asdict() for number, state in enumerate(self.state)}
        return {"state": state, "param_groups": [{**self.param_groups[0], "steps": self.steps}]}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        [group] = saved["param_groups"]
        self.param_groups[0]["lr"], self.steps = group["lr"], group["steps"]
        for number, state in enumerate(self.state):
            for name, tensor in state._asdict().items():
                tensor.copy_(saved["state"][number][name])
