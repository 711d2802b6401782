import pytest
import torch

from recbole_debias.kernels.inverse import positive_definite_inverse


def gram_of_clicks(size):
    generator = torch.Generator().manual_seed(0)
    clicks = (torch.rand(3000, size, generator=generator) < 3 / (3 + torch.arange(size))).float()
    return clicks.T @ clicks


@pytest.mark.parametrize("size", [1, 384, 385, 1001])
def test_the_inverse_agrees_with_one_in_double_precision(size):
    matrix = gram_of_clicks(size) + torch.eye(size)
    before = matrix.clone()
    expected = torch.linalg.inv(matrix.double())
    assert (positive_definite_inverse(matrix) - expected).norm() < 1e-5 * expected.norm()
    assert torch.equal(matrix, before)


@pytest.mark.parametrize("place", [0, 799])
def test_a_matrix_that_is_not_positive_definite_is_refused_whichever_half_shows_it(place):
    matrix = gram_of_clicks(800) + torch.eye(800)
    matrix[place, place] = -1
    with pytest.raises(torch.linalg.LinAlgError):
        positive_definite_inverse(matrix)
