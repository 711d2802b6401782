"""PopEASE: a closed-form control that is hard to beat. See `ease.py` for the formulas."""

from collections.abc import Callable

from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.model.base import GeneralModel
from recbole_debias.model.parts.ease import EaseSettings, ItemLinks
from recbole_debias.model.parts.with_links import LinksAlone
from recbole_debias.model.ranker import Choices, Judge
from recbole_debias.settings import schema


class PopEASE(LinksAlone, GeneralModel):
    """Item-to-item links in closed form, with a discount on popular items."""

    class Settings(EaseSettings, schema.Settings):
        """It learns by no steps, so it has none of the recipe's settings."""

    settings: Settings
    links: ItemLinks

    def setup(self) -> None:
        self.links = ItemLinks(self.settings, self.rows, self.device)
        self.choices = self.links.first_choices()

    def choose_each_epoch(self, judge: Judge) -> None:
        self.choices = self.links.choose(judge)

    def score_users(self, choices: Choices, histories: csr_array | None) -> Callable[[Tensor], Tensor]:
        return self.links.score_users(choices, histories)
