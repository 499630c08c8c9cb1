"""Configs, models and processors.

These files travel to the Hub with every model and must load there without this package. So the folder is flat, and a
file imports only torch, `transformers` and what it needs, and its siblings (`from .sibling import name`).
"""
