"""The backbone with BPR (Rendle et al., UAI 2009) and uniform negatives: the baseline with no debiasing."""

from torch import Tensor

from recbole_debias.model.embedding import Batch, EmbeddingModel
from recbole_debias.model.losses import log_loss


class Vanilla(EmbeddingModel):
    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return {"bpr": log_loss(batch.margins()).mean()}
