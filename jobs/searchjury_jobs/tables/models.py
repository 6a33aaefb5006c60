"""Fitted models and how they did on held-out data. Any job may add its own rows."""

from searchjury_jobs.tables.base import COUNT, NUMBER, TEXT, Table, column

METHOD = column("method", TEXT, "The method.")

MODELS = Table(
    "models",
    "One fitted model.",
    (METHOD, column("model", TEXT, "The model, as JSON.")),
    shared=True,
)

MODEL_VALIDATION = Table(
    "model_validation",
    "One held-out score of a method or of a baseline.",
    (
        METHOD,
        column("reference", TEXT, "The labels that it was scored against."),
        column("measure", TEXT, "The measure."),
        column("value", NUMBER, "Its value on the held-out queries."),
        column("queries", COUNT, "How many queries were held out."),
        column("note", TEXT, "What followed from it, in words."),
    ),
    shared=True,
)
