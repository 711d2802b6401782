"""DCRec: Yang et al., WWW 2023, following the authors' code where it and the paper differ.

A history gives h (a transformer), and its last item v gives x and z (the transition and co-interaction graphs).
Attention fuses the three. Two contrastive losses tie them, weighted by how much of the click was conformity, ω:

    L = cross-entropy + λ1 [ ω nce(h', x_v) + (max ω - ω) nce(x_v, z_v) ] + λ2 KL(φ, ω)

Unlike that code, the graphs hold training rows only, edges are dropped in training only, and neighbour sets are exact.
The transformer, its start and the scores are `PlainTransformer`'s. Where it is causal, h' is h.
"""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_debias.kernels.dropout import dropout
from recbole_debias.model.methods.plaintransformer import PlainTransformer
from recbole_debias.model.parts.item_graphs import ItemGraph, co_interaction_graph, transition_graph, transitions
from recbole_debias.model.parts.losses import info_nce
from recbole_debias.settings.schema import Count, Fraction, Positive, Weight

_CONTRAST_ROWS = 512


class DCRec(PlainTransformer):
    """A sequential model that contrasts a history with two item graphs, weighted by conformity."""

    class Settings(PlainTransformer.Settings):
        graph_dropout_prob: Fraction = Field(description="ρ: this share of edges is drawn, with replacement, to drop.")
        sim_group: Annotated[Count, Field(le=1000)] = Field(description="k: neighbours in the co-interaction graph.")
        cl_lambda: Weight = Field(description="λ1, the weight of the contrastive losses.")
        kl_weight: Weight = Field(description="λ2, the weight of the KL term.")
        cl_temp: Positive = Field(description="τ, their temperature.")
        weight_mean: Positive = Field(description="μ, the mean conformity weight.")
        use_user_contrast: bool = Field(description="The loss between the sequence and the transition graph.")
        use_item_contrast: bool = Field(description="The loss between the two graphs.")
        use_conformity: bool = Field(description="Off weights both losses by 1 and drops the KL term.")

    settings: Settings

    def setup(self) -> None:
        size = self.settings.hidden_size
        self.graph_norm = nn.LayerNorm(size, self.settings.layer_norm_eps)
        self.attention = nn.Sequential(nn.Linear(size, size, bias=False), nn.Linear(size, 1, bias=False))
        self.draw_first_weights(self.attention)
        user, a, b = transitions(self.rows.table)
        self.transition = ItemGraph(transition_graph(a, b, self.n_items), self.device)
        self.co_interaction = ItemGraph(co_interaction_graph(self.rows, self.settings.sim_group), self.device)
        self.edge_user, self.edge_place = torch.from_numpy(user).to(self.device), self.transition.places(a, b)

    def encode(self, graph: ItemGraph, items: Tensor | None = None, messages: Tensor | None = None) -> Tensor:
        """g(W) = LayerNorm(X0 + (X0 + P X0 + P² X0) / 3), for some items or for all."""
        messages = graph.whole if messages is None else messages
        if self.training:
            count = int(self.settings.graph_dropout_prob * len(messages))
            drawn = torch.randint(len(messages), (count,), device=self.device)
            messages = messages.index_fill(0, drawn, 0)
        start = dropout(self.items.weight, self.settings.hidden_dropout_prob, self.training)
        mixed = start.add(graph.matrix.with_values(messages).power_sum(start, 2), alpha=1 / 3)
        return self.graph_norm(mixed if items is None else mixed.index_select(0, items))

    def fuse(self, *views: Tensor) -> Tensor:
        """The mean of the views, weighted by attention."""
        stacked = torch.stack(views)
        return (self.attention(stacked).softmax(0) * stacked).sum(0)

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        settings, histories, lengths = self.settings, interaction[self.ITEM_SEQ], interaction[self.ITEM_SEQ_LEN]
        v = last_items(histories, lengths)
        passes = 2 if settings.use_user_contrast and not settings.causal else 1  # h and h' differ by dropout alone.
        h = self.sequence(self.items.weight, histories.repeat(passes, 1), lengths.repeat(passes)).chunk(passes)
        all_x, z = self.encode(self.transition), self.encode(self.co_interaction, v)
        x = all_x.index_select(0, v)
        terms = {"next item": self.next_item_loss(self.fuse(h[0], x, z), interaction)}
        conformity = interest = x.new_ones(len(x))
        if settings.use_conformity and (settings.use_user_contrast or settings.use_item_contrast):
            agreement = self.agreement(all_x, x, v, interaction[self.USER_ID])
            conformity = conformity_weights(agreement, settings.weight_mean).masked_fill(lengths == 1, 0.5)
            interest = conformity.max() - conformity
            draws = settings.weight_mean + 0.1 * torch.randn_like(conformity)
            terms["kl"] = settings.kl_weight * kl_term(conformity, draws)
        if settings.use_user_contrast:
            terms["user contrast"] = settings.cl_lambda * (conformity * contrast(h[-1], x, settings.cl_temp)).mean()
        if settings.use_item_contrast:
            terms["item contrast"] = settings.cl_lambda * (interest * contrast(x, z, settings.cl_temp)).mean()
        return terms

    def edges_of_others(self, users: Tensor) -> Tensor:
        """T': 1 for each transition edge that none of `users` contributed."""
        whole = self.transition.whole
        in_batch = whole.new_zeros(self.rows.shape[0]).index_fill_(0, users, 1).index_select(0, self.edge_user)
        return (torch.zeros_like(whole).index_add_(0, self.edge_place, in_batch) == 0).float()

    def agreement(self, all_x: Tensor, x: Tensor, v: Tensor, users: Tensor) -> Tensor:
        """The mean of three cosines: the users' own influence, agreement with others, and likeness to those."""
        graph, others = self.transition, self.edges_of_others(users)
        without_users = self.encode(graph, v, graph.messages(others))
        outer, inner = graph.means(all_x, others, v), graph.means(all_x, 1 - others, v)
        # An empty inner set has no direction, and a cosine with it no usable gradient.
        between = F.cosine_similarity(inner, outer) * inner.detach().any(1)
        return (F.cosine_similarity(x, without_users) + between + F.cosine_similarity(x, outer)) / 3

    def query_vectors(self, histories: Tensor, lengths: Tensor) -> Tensor:
        x, z = self.derived("graphs", lambda: (self.encode(self.transition), self.encode(self.co_interaction)))
        v = last_items(histories, lengths)
        return self.fuse(super().query_vectors(histories, lengths), x[v], z[v])


def last_items(histories: Tensor, lengths: Tensor) -> Tensor:
    """v, the last item of each history."""
    return histories.gather(1, lengths[:, None] - 1)[:, 0]


def contrast(anchors: Tensor, partners: Tensor, temperature: float) -> Tensor:
    """`info_nce` of each row among a stretch of the batch, as its cost is the square of the rows."""
    stretches = zip(anchors.split(_CONTRAST_ROWS), partners.split(_CONTRAST_ROWS), strict=True)
    return torch.cat([info_nce(*stretch, temperature) for stretch in stretches])


def conformity_weights(agreement: Tensor, mean: float) -> Tensor:
    """ω: σ of the agreement, stretched over the batch to start at 0 and average μ; just μ if all rows agree alike."""
    above_least = torch.sigmoid(agreement) - torch.sigmoid(agreement.min())
    return torch.where(above_least.max() > 1e-7, mean * above_least / above_least.mean().clamp(min=1e-12), mean)


def kl_term(conformity: Tensor, draws: Tensor) -> Tensor:
    """The code's form, from sorted normal draws to the softmax of sorted ω. No true divergence, it never nears 0."""
    phi = draws.clamp(min=1e-8).sort().values
    return (phi * (phi.log() - conformity.sort().values.log_softmax(0))).mean()
