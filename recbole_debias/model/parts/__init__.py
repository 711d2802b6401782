"""What several methods share: losses, propensities, item links and encoders."""
