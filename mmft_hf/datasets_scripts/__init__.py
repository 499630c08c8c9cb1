"""Builders that turn a benchmark's release, or a user's own table, into a question table."""
