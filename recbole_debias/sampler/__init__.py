"""Negatives, drawn from training counts alone."""

from recbole_debias.sampler.negatives import NegativeSampler, sampled_candidates

__all__ = ["NegativeSampler", "sampled_candidates"]
