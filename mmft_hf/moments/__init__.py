"""Finding the parts of a long video that a question is about."""
