"""The backbone with BPR (Rendle et al., UAI 2009) and uniform negatives: the baseline with no debiasing."""

from typing import Literal

from pydantic import Field
from torch import Tensor

from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings
from recbole_debias.model.parts.losses import log_loss, softmax_loss


class Vanilla(EmbeddingModel):
    """L = mean l(s_ui - s_uj), with l(x) = -ln σ(x)."""

    class Settings(EmbeddingSettings):
        loss: Literal["bpr", "softmax"] = Field(
            description="`softmax` sets a positive against all its negatives at once."
        )

    settings: Settings

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        [margins] = batch.margins()
        if self.settings.loss == "softmax":
            return {"softmax": softmax_loss(margins).mean()}
        return {"bpr": log_loss(margins).mean()}
