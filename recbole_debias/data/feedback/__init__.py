"""What each row says of a user and an item, and how a pair's rows add up. `rules.py` holds the rules as tables."""
