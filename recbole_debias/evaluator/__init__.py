"""Top-K ranking, and the metrics of the lists."""
