"""SLIST: Choi et al., WWW 2021. A closed-form control for sequences; `sequence_links.py` has the formulas."""

from recbole.model.abstract_recommender import SequentialRecommender

from recbole_debias.model.parts.sequence_links import SequenceLinks, SlistSettings
from recbole_debias.model.parts.with_links import LinksAlone
from recbole_debias.model.ranker import Choices, Judge
from recbole_debias.ranking.final_scores import Scorer
from recbole_debias.settings import schema


class SLIST(LinksAlone, SequentialRecommender):
    """Item-to-item links in closed form, in which a history's recent items weigh more."""

    class Settings(SlistSettings, schema.Settings):
        """It learns by no steps, so it has none of the recipe's settings."""

    settings: Settings
    links: SequenceLinks
    needs_table = True

    def setup(self) -> None:
        self.links = SequenceLinks(self.settings, self.rows, self.device)
        self.choices = self.links.first_choices()

    def choose_each_epoch(self, judge: Judge) -> None:
        self.choices = self.links.choose_span(judge)
        self.choices = self.choices | self.links.choose(judge)

    def scorer(self, choices: Choices) -> Scorer:
        return lambda queries: self.links.score_histories(choices, queries[self.ITEM_SEQ], queries[self.ITEM_SEQ_LEN])
