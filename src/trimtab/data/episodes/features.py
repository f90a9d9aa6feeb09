"""Features as formulas that fill gaps and standardise, so that a policy computes them alike."""

from collections.abc import Sequence

import numpy as np

from trimtab.data.columns import Columns
from trimtab.data.vectors import Matrix
from trimtab.formula import Formula, String, call, evaluate, evaluate_all, evaluate_text, parse

MOST_LABELS = 50
_FARTHEST = 4
"""Standard deviations. A value beyond what training saw must not steer a network further."""


def encoded(numbers: Sequence[Formula], labels: Sequence[Formula], rows: Columns) -> list[str]:
    """One for each number that varies, and one for each of a text's commonest labels."""
    found = []
    for formula in numbers:
        values = evaluate(formula, rows)
        known = values[np.isfinite(values)]
        if len(known) and (spread := float(known.std())):
            score = call("/", call("-", formula, float(known.mean())), spread)
            found.append(call("clip", call("coalesce", score, 0), -_FARTHEST, _FARTHEST))
    for formula in labels:
        text = evaluate_text(formula, rows)
        counts = np.bincount(text.codes, minlength=len(text.labels))
        commonest = sorted(zip(-counts, text.labels, strict=True))[:MOST_LABELS]
        named = [label for count, label in commonest if count and label]
        found += [call("coalesce", call("==", formula, String(label)), 0) for label in named]
    return list(map(str, found))


def feature_matrix(features: Sequence[str], rows: Columns) -> Matrix:
    matrix = np.empty((len(rows), len(features)), np.float32)
    for at, source in enumerate(features):
        matrix[:, at] = evaluate_all([parse(source)], rows)[0]
    return matrix
