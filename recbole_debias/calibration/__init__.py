"""Setting the dial of a model on validation. It needs metrics, so it stands above `ranking` and `evaluator`."""
