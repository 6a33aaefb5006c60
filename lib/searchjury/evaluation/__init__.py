"""Scores of engines against references, and how far they can be trusted."""
