"""Working with the lists of another recommender: measuring them, and putting them through the dial."""
