"""Answering for users: the pipeline and the web app."""
