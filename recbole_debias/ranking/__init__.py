"""The dial: one stage between any model's scores and its lists, which sets how popular and how even they are."""
