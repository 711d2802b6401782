"""A moving average of the weights, to rank with."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch

_SAMPLES_A_SPAN, _MOST_SAMPLES_AN_EPOCH = 8, 40


class Averaging:
    """When the average is updated, and by how much."""

    steps: int
    span, interval = 0.0, 1  # Of the moving average, and between its updates, in steps.

    def average_over(self, epochs: float, steps_per_epoch: int) -> None:
        """Average over so many epochs from now on; 0 turns the average off.

        The weights change slowly, so a few looks at them in each span serve as well as one at every step.
        """
        self.span = epochs * steps_per_epoch
        by_span = int(min(self.span, steps_per_epoch) / _SAMPLES_A_SPAN)
        self.interval = max(1, by_span, steps_per_epoch // _MOST_SAMPLES_AN_EPOCH)

    def averaged(self) -> AbstractContextManager[None]:
        """Within it, the moving average is in place of the weights."""
        raise NotImplementedError

    def _kept(self, steps: int) -> float:
        """The average's share after some steps. It spans at most a quarter of training, to forget the random start."""
        return float((1 - 1 / max(1, min(self.span, self.steps / 4))) ** steps)


class OptimizerAverage(Averaging):
    """Follows a torch optimiser. It keeps all in the optimiser's own state, so that a checkpoint holds it."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self.optimizer = optimizer
        optimizer.register_step_post_hook(self._after_step)

    @torch.no_grad()
    def _after_step(self, optimizer: torch.optim.Optimizer, *call: Any) -> None:
        [group] = optimizer.param_groups
        self.steps = group["steps"] = group.get("steps", 0) + 1
        if not self.span or self.steps % self.interval:
            return
        for weights in group["params"]:
            if weights.grad is None:  # The optimiser starts a parameter's state only while that is empty.
                continue
            state = optimizer.state[weights]
            if "average" not in state:
                state["average"] = weights.clone()
            state["average"].lerp_(weights, 1 - self._kept(self.interval))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        states = self.optimizer.state if self.span else {}
        latest = [(weights, weights.data) for weights, state in states.items() if "average" in state]
        for weights, now in latest:
            weights.data = now.lerp(states[weights]["average"], self._kept(self.steps % self.interval))
        try:
            yield
        finally:
            for weights, now in latest:
                weights.data = now
