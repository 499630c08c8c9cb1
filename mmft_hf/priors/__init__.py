"""Priors: scores for answers that take no gradient training."""
