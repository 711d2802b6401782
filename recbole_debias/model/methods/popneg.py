"""The control that any debiasing method should beat: `Vanilla` with negatives drawn by popularity."""

from recbole_debias.model.methods.vanilla import Vanilla


class PopNeg(Vanilla):
    """It differs from `Vanilla` in its defaults alone."""
