"""Where a table meets the store and a processor."""
