"""Negatives, drawn from training counts alone."""

from recbole_debias.sampler.candidates import sampled_candidates
from recbole_debias.sampler.negatives import NegativeSampler, build_sampler

__all__ = ["NegativeSampler", "build_sampler", "sampled_candidates"]
