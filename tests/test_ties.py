"""Lists do not depend on the device where scores are equal."""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from recbole_debias.kernels.top_k import top_k, top_k_torch

pytestmark = pytest.mark.usefixtures("two_threads")


@pytest.mark.parametrize("k", [1, 20, 290, 400])
def test_the_torch_form_breaks_ties_as_the_kernel_does(k):
    rng = np.random.default_rng(0)
    values = np.array([-np.inf, np.nan, -1, -0.0, 0, 2, np.inf], np.float32)
    scores = torch.from_numpy(rng.choice(values, (30, 300), p=[0.1, 0.05, 0.3, 0.25, 0.25, 0.04, 0.01]))
    hidden, rows = csr_array(rng.random((30, 300)) < 0.1), np.arange(30)
    by_kernel, by_torch = (form(scores.clone(), hidden, rows, k) for form in (top_k, top_k_torch))
    np.testing.assert_array_equal(by_torch, by_kernel)
