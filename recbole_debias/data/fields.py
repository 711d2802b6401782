"""The names that RecBole gives to the columns of a batch. Its settings for them must stay at these defaults."""

NEG_PREFIX = "neg_"  # Before the item column: the negatives.
LIST_SUFFIX = "_list"  # After the item column: the history.
ITEM_LIST_LENGTH_FIELD = "item_length"
