import pytest
import torch
from helpers import same_weights, trained

from recbole_debias.trainer.averaging import OptimizerAverage


def test_the_average_of_a_torch_optimiser_follows_its_formula():
    weight = torch.nn.Parameter(torch.zeros(1))
    optimizer = torch.optim.SGD([weight], lr=1)
    average = OptimizerAverage(optimizer)
    average.average_over(2, 1)
    expected = 0.0
    for step in range(1, 13):
        weight.grad = -torch.ones(1)
        optimizer.step()
        expected += (step - expected) / max(1, min(2, step / 4))
    with average.averaged():
        assert weight.item() == pytest.approx(expected)
    assert weight.item() == 12


@pytest.mark.parametrize(
    ("learner", "change"),
    [("dense_adam", {"average_epochs": 0}), ("rmsprop", {"average_epochs": 0}), ("adamw", {"betas": [0.5, 0.9]})],
)
def test_settings_reach_torchs_learners(clicks, learner, change):
    models = [trained("Vanilla", clicks, epochs=1, learner=learner, **given)[0].model for given in ({}, change)]
    assert not same_weights(*models)
