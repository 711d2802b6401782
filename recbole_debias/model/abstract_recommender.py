"""The base class that Recbole-Debias's users import from here."""

from recbole.model.abstract_recommender import GeneralRecommender


class DebiasedRecommender(GeneralRecommender):
    """A model of user and item ids. A direct subclass is trained like one of RecBole's own, on RecBole's batches."""
