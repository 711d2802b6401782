"""The smallest model that is written as Recbole-Debias's are."""

import torch
from recbole.utils import InputType

from recbole_debias.model.abstract_recommender import DebiasedRecommender


class Bias(DebiasedRecommender):
    input_type = InputType.PAIRWISE

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.bias = torch.nn.Parameter(torch.full([self.n_items], config["start"]))

    def calculate_loss(self, interaction):
        return (self.bias[interaction[self.NEG_ITEM_ID]] - self.bias[interaction[self.ITEM_ID]]).sigmoid().mean()

    def predict(self, interaction):
        return self.bias[interaction[self.ITEM_ID]]
