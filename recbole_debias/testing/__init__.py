"""The contract suite: the tests that all our models pass, for anyone's model. It needs pytest."""

import pytest

pytest.register_assert_rewrite("recbole_debias.testing.contract")  # So that a failed assertion shows its values.

from recbole_debias.testing.contract import Case, ModelContract  # noqa: E402
from recbole_debias.testing.made_up import planted, walks  # noqa: E402

__all__ = ["Case", "ModelContract", "planted", "walks"]
