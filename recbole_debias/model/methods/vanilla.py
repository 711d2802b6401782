"""The backbone with BPR (Rendle et al., UAI 2009) and uniform negatives: the baseline with no debiasing."""

from typing import Literal

from pydantic import Field
from torch import Tensor

from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings
from recbole_debias.model.parts.losses import log_loss, softmax_loss


class Vanilla(EmbeddingModel):
    class Settings(EmbeddingSettings):
        loss: Literal["bpr", "softmax"] = Field(
            description="`softmax` sets a positive against all its negatives at once."
        )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        [margins], name = batch.margins(), self.config["loss"]
        return {name: (log_loss if name == "bpr" else softmax_loss)(margins).mean()}
