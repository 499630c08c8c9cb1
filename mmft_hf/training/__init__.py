"""Recipes, the Trainer, and the run folder that they leave."""
