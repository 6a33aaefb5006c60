"""Grouping the results of a person-name query by person."""

METHODS = ("learned", "certainty")
