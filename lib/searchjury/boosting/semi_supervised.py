"""The default ranker for few labels: a smooth sum of features, and trees for what it misses."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from searchjury.arrays import Floats, Ints
from searchjury.boosting.context import standings, within_query
from searchjury.boosting.labels import require_two_grades
from searchjury.boosting.parameters import Seed
from searchjury.boosting.scaling import by_column, percentile_curves, total, weighted
from searchjury.rankers.base import Model
from searchjury.rankers.matrix import Matrix, MatrixRanker

_PENALTIES = np.logspace(0, 4, 17)
_FOLDS = 3
_MOST_TREES = 500
_PATIENCE = 15
_TREES: dict[str, Any] = {
    "objective": "regression",
    "learning_rate": 0.1,
    "num_leaves": 31,
    "min_data_in_leaf": 10,
    "lambda_l2": 20,
    "feature_fraction": 0.5,
    "extra_trees": True,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


@dataclass(frozen=True)
class SemiSupervised(MatrixRanker):
    """Regresses grades on percentiles of the features, each taken relative to its query.

    Every label counts, even the only one of its query. The unlabelled rows give the percentiles,
    each query's level and the prior. The labels choose the penalty and the number of trees.
    """

    reads_unlabelled = True
    twin = "lambdamart"

    seed: Seed = 0

    def fit_matrix(self, features: Matrix, grades: Floats, queries: Ints) -> Model:
        require_two_grades(grades)
        features = by_column(features)
        curves = percentile_curves(features)
        columns, weights = standings(curves, features, grades, queries)
        labelled = ~np.isnan(grades)
        grades, queries = grades[labelled], queries[labelled]
        slopes = bayesian_ridge(columns[labelled], within_query(grades, queries), _prior(columns))
        model: Model = {"curves": weighted(curves, weights * slopes)}
        known = by_column(features[labelled])
        inputs = np.column_stack(
            [known, self.score_matrix(model, known, queries).astype(np.float32)]
        )
        residuals = within_query(grades - columns[labelled] @ slopes, queries)
        return model | {"trees": _helpful_trees(inputs, residuals, queries, self.seed)}

    def score_matrix(self, model: Model, features: Matrix, queries: Ints) -> Floats:
        scores = total(model["curves"], by_column(features))
        if not model.get("trees"):
            return scores
        import lightgbm

        return scores + lightgbm.Booster(model_str=model["trees"]).predict(
            np.column_stack([features, scores.astype(np.float32)])
        )


def _prior(columns: Matrix) -> Floats:
    """Return a root of the slopes' prior covariance, which is the root of the columns' own.

    What many features say together is more likely relevance than what sets one of them apart.
    """
    variances, directions = np.linalg.eigh((columns.T @ columns).astype(np.float64))
    return directions * np.maximum(variances / variances.max(), 0) ** 0.25


def bayesian_ridge(columns: Matrix, targets: Floats, prior: Floats) -> Floats:
    """Return the ridge slopes, a priori `prior` @ N(0, σ² / penalty), at the likeliest penalty."""
    design, targets = (columns - columns.mean(axis=0)) @ prior, targets - targets.mean()
    variances, directions = np.linalg.eigh(design.T @ design)
    moments = directions.T @ (design.T @ targets)
    unexplained = targets @ targets - (moments**2 / (variances + _PENALTIES[:, None])).sum(axis=1)
    complexity = np.log1p(variances / _PENALTIES[:, None]).sum(axis=1)
    penalty = _PENALTIES[np.argmin(len(targets) * np.log(unexplained) + complexity)]
    return prior @ directions @ (moments / (variances + penalty))


def _helpful_trees(inputs: Matrix, residuals: Floats, queries: Ints, seed: int) -> str | None:
    """Return boosted trees, if they cut the error on held-out queries by two standard errors."""
    distinct, numbers = np.unique(queries, return_inverse=True)
    if len(distinct) < _FOLDS or len(inputs) < 2 * _FOLDS * _TREES["min_data_in_leaf"]:
        return None
    import lightgbm

    parameters = _TREES | {"seed": seed}
    rows = lightgbm.Dataset(inputs, residuals, params=parameters)
    held_out = [numbers % _FOLDS == fold for fold in range(_FOLDS)]
    trial: Any = lightgbm.cv(
        parameters,
        rows,
        _MOST_TREES,
        folds=[(np.flatnonzero(~held), np.flatnonzero(held)) for held in held_out],
        callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
        return_cvbooster=True,
    )["cvbooster"]
    errors = residuals.copy()
    for booster, held in zip(trial.boosters, held_out, strict=True):
        errors[held] -= booster.predict(inputs[held], num_iteration=trial.best_iteration)
    gains = np.bincount(numbers, residuals**2 - errors**2)
    if gains.mean() <= 2 * gains.std(ddof=1) / np.sqrt(len(gains)):
        return None
    return lightgbm.train(parameters, rows, trial.best_iteration).model_to_string()
