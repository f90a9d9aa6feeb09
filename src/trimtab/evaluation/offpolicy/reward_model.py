"""A reward model, cross-fitted so that no row is predicted by a model that saw its user."""

import numpy as np
import polars as pl

from trimtab import progress
from trimtab.arrays import Floats, Keys
from trimtab.data.columns import Columns
from trimtab.data.hashing import Purpose, uniform
from trimtab.evaluation.offpolicy.settings import Formulas
from trimtab.formula import Formula, evaluate, evaluate_text

FOLDS = 3
MOST_TRAINING_ROWS = 500_000
TREES = 60
REWARDS_PER_LEAF = 25


def cross_fitted(
    columns: Columns,
    formulas: Formulas,
    rewards: Floats,
    exposure: Floats,
    user_keys: Keys,
) -> Floats:
    """Each row's expected reward at exposure 1, learnt from the rows that had any exposure."""
    numbers, seed = formulas.all("features"), formulas.settings.seed
    codes = [by_frequency(category, columns) for category in formulas.all("categories")]
    features = np.column_stack([*(evaluate(number, columns) for number in numbers), *codes])
    return rates_apart(features, len(codes), rewards, exposure, user_keys, seed)


def rates_apart(
    features: Floats,
    labels: int,
    rewards: Floats,
    exposure: Floats,
    user_keys: Keys,
    seed: int,
    rewards_per_leaf: int = REWARDS_PER_LEAF,
) -> Floats:
    """Likewise from a matrix, whose last `labels` columns are codes."""
    import lightgbm  # slow to import, and most evaluations fit nothing

    folds = (uniform(user_keys, seed, Purpose.HOLDOUT) * FOLDS).astype(np.int64)
    rates, width = np.zeros(len(features)), features.shape[1]
    with progress.step("Fitting the reward model", FOLDS) as advance:
        for fold in range(FOLDS):
            held_out = folds == fold
            rows = np.flatnonzero(~held_out & (exposure > 0))
            rows = rows[:: len(rows) // MOST_TRAINING_ROWS + 1]
            if (rewarded := np.count_nonzero(rewards[rows])) and held_out.any():
                settings = {
                    "num_leaves": 15,
                    # Leaves sized by rewards, not rows, keep rare rewards from being memorised.
                    "min_data_in_leaf": rewards_per_leaf * len(rows) // rewarded,
                    "num_threads": pl.thread_pool_size(),
                    "deterministic": True,
                    "force_col_wise": True,
                    "seed": seed % 2**31,
                    "verbose": -1,
                }
                data = lightgbm.Dataset(
                    features[rows],
                    rewards[rows] / exposure[rows],
                    weight=exposure[rows],
                    categorical_feature=list(range(width - labels, width)),
                )
                rates[held_out] = lightgbm.train(settings, data, TREES).predict(features[held_out])
            advance()
    return rates


def by_frequency(category: Formula, columns: Columns) -> Floats:
    """Codes that do not depend on the order of the rows."""
    text = evaluate_text(category, columns)
    counts = np.bincount(text.codes, minlength=len(text.labels))
    return np.argsort(np.lexsort((text.labels.astype(str), -counts))).astype(float)[text.codes]
