"""The files that a run's folder has besides those of any `transformers` model."""

METRICS_FILE = "metrics.json"
RECIPE_FILE = "recipe.yaml"
UNFINISHED_FILE = "unfinished.json"  # there from a run's start to its end, with all that must not change in between
