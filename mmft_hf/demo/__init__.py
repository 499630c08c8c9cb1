"""`mmft-hf demo`: sample videos that are drawn on the spot, and a walk through the ordinary commands."""
