"""Lists that another recommender made: how they look, and what the dial can do for them."""
