"""Scores with their intervals and controls, and the analyses behind them."""
