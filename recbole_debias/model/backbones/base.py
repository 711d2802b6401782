"""What every backbone has: its settings, one table for users and items, and the way from there to a method."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor, nn

from recbole_debias.errors import require_memory
from recbole_debias.kernels.to_length import to_length
from recbole_debias.settings.schema import Count, Fraction, Group, Positive, Share, Whole

Lookup = Callable[[Tensor], Tensor]  # From distinct nodes to their rows of the table.
Perturb = Callable[[Tensor], Tensor]  # From some vectors `[rows, width]` to the same with noise added.

_COPIES = 10  # Weights, gradient, Adam's state, the average, the best epoch and a graph layer or two.


class BackboneSettings(Group):
    """The settings that backbones read."""

    backbone: str = Field(description="What turns ids into vectors: `MF`, `LightGCN` or your own.")
    embedding_size: Annotated[Count, Field(le=4096)] = Field(description="Size of each cause's vector.")
    init: Literal["normal", "uniform", "xavier"] = Field(description="How vectors start; `xavier` is Xavier-uniform.")
    init_scale: Positive = Field(description="The normal's standard deviation, or the uniform's bound.")
    score: Literal["dot", "cosine"] = Field(description="`cosine` brings each node's vectors, joined, to one length.")
    cosine_scale: Positive = Field(description="The score is then this times the cosine.")
    n_layers: Annotated[Whole, Field(le=16)] = Field(description="LightGCN's layers.")
    graph_exponent: Share = Field(description="a in LightGCN's adjacency `D^-a A D^-(1-a)`; its paper has 0.5.")
    self_loops: bool = Field(description="Link each node of LightGCN's graph to itself.")
    hide_batch: bool = Field(description="Leave the rows that a step predicts out of LightGCN's graph for that step.")
    user_share: Share = Field(description="Weight of a user's own vector in LightGCN; lower leans on their items.")
    layer_dropout: Fraction = Field(description="Dropout on each LightGCN layer.")
    bfloat16_layers: bool = Field(description="In training on a CPU, round LightGCN's layers to bfloat16: faster.")


class Backbone(nn.Module):
    """The base of every backbone. A subclass writes `encode`, and `setup` if it needs more than the table.

    Users and items are nodes: user u is node u, and item i is node `n_users + i`.

    Args:
        settings: The run's settings.
        train: The users × items matrix of training likes.
        causes: How many vectors the method wants for each node.
        graphs: Masks over the entries of `train`: the rows of one graph for all causes, or of one graph for each.
        device: Where the model will run.

    Attributes:
        recipe: The section of `per_backbone` in the shipped defaults that suits this backbone. `MF` has many small
            steps an epoch, and `LightGCN` has a few large ones, for a backbone whose steps are costly.
        uses_graphs: Whether each cause moves over its own one of `graphs`.
        reads_graph_settings: If not, a user who sets `n_layers` or the like is warned that it has no effect.
        decay_factor: A factor on the weight decay that is derived from `decay_per_row`.
        table: The learned vectors, `[nodes, causes * d]`.
    """

    recipe: ClassVar[str] = "MF"
    uses_graphs: ClassVar[bool] = False
    reads_graph_settings: ClassVar[bool] = True
    decay_factor = 1.0

    def __init__(
        self,
        settings: BackboneSettings,
        train: csr_array,
        causes: int,
        graphs: Sequence[np.ndarray],
        device: torch.device,
    ) -> None:
        super().__init__()
        self.settings, self.device = settings, device
        self.n_users, self.n_items = train.shape
        self.causes, self.size = causes, settings.embedding_size
        self._length = settings.cosine_scale**0.5 if settings.score == "cosine" else None
        self.table = nn.Parameter(self._first_vectors())
        self.setup(train, graphs)

    def setup(self, train: csr_array, graphs: Sequence[np.ndarray]) -> None:
        """Build whatever `encode` needs besides the table. The arguments are those of the constructor."""

    def encode(self, nodes: Tensor | None, predicted: Tensor | None) -> Tensor:
        """The vectors of some nodes, `[nodes, causes * d]`.

        Args:
            nodes: Distinct nodes, or `None` for all of them.
            predicted: In training, the places among the entries of `train` of the rows that this step predicts.
        """
        raise NotImplementedError

    def forward(self, nodes: Tensor | None = None, predicted: Tensor | None = None) -> Tensor:
        """`encode` as `[nodes, causes, d]`. With `score: cosine`, all nodes are brought to one length."""
        return self._finished(self.encode(nodes, predicted))

    def layers(self, nodes: Tensor, predicted: Tensor | None = None) -> Tensor:
        """`[layers, nodes, causes, d]`, whose mean is `forward`. By default there is one layer."""
        return self(nodes, predicted)[None]

    def leave_out_table(self) -> None:
        """From now on, a node's vector is the mean of its propagated layers alone, if it has any."""

    def noisy_output_and_first_layer(self, nodes: Tensor, predicted: Tensor | None, perturb: Perturb) -> list[Tensor]:
        """`forward` and the first of its layers, from a pass that perturbs each layer before it makes the next."""
        output = perturb(self(nodes, predicted).flatten(1)).view(-1, self.causes, self.size)
        return [output, output]

    def views(self, nodes: Tensor, predicted: Tensor | None, perturbs: Sequence[Perturb]) -> list[Tensor]:
        """`forward`, and then the output of a noisy pass for each perturbation."""
        plain = self(nodes, predicted)
        return [plain, *(perturb(plain.flatten(1)).view_as(plain) for perturb in perturbs)]

    def before_propagation(self, nodes: Tensor, vectors: Tensor) -> Tensor:
        """What a penalty on norms applies to, `[nodes, causes * d]`. `vectors` are this step's for those nodes."""
        return self.table.index_select(0, nodes)

    def reading_table_by(self, lookup: Lookup) -> AbstractContextManager[None]:
        """Within it, a backbone that reads only a step's own rows, once, may read them through the optimiser."""
        return nullcontext()

    def _finished(self, vectors: Tensor) -> Tensor:
        if self._length:
            vectors = to_length(vectors, self._length)
        return vectors.reshape(-1, self.causes, self.size)

    def _first_vectors(self) -> Tensor:
        settings, n_nodes, width = self.settings, self.n_users + self.n_items, self.causes * self.size
        require_memory(n_nodes * width * 4 * _COPIES, "Training this model", "Lower embedding_size.")
        table = torch.empty(n_nodes, width)
        for side in table.split([self.n_users, self.n_items]):
            if settings.init == "normal":
                side.normal_(0, settings.init_scale)
            else:
                bound = settings.init_scale if settings.init == "uniform" else (6 / (len(side) + self.size)) ** 0.5
                side.uniform_(-bound, bound)
        return table
