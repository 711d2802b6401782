"""Recbole-Debias's `MF_IPS`, an implicit form of Schnabel et al., ICML 2016: L = mean (s - y)² / θ."""

from torch import Tensor

from recbole_debias.model.embedding import Batch
from recbole_debias.model.losses import labels
from recbole_debias.model.propensity import PropensityModel, PropensitySettings


class MF_IPS(PropensityModel):
    Settings = PropensitySettings

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        [scores] = batch.scores()
        return {"squared error": ((scores - labels(scores)).square() / self.propensity(batch)).mean()}
