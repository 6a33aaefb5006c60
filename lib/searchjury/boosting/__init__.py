"""Rankers that learn from a matrix of features, of whose rows only some have a grade."""
