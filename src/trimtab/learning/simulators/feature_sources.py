"""From a world's features back to the formulas and columns that they were made of."""

from collections.abc import Sequence

import numpy as np

from trimtab.arrays import Floats
from trimtab.formula import Call, Column, Formula, Number, String, parse


def source_of(feature: str) -> Formula:
    """Before it was standardised and its gaps were filled."""
    formula = parse(feature)
    while isinstance(formula, Call) and formula.name in ("clip", "coalesce"):
        formula = formula.args[0]
    match formula:
        case Call("/", (Call("-", (source, _)), Number())):
            return source
    return formula


def labelled_by(feature: str) -> Formula | None:
    """The text, if the feature marks one of its labels."""
    match source_of(feature):
        case Call("==", (text, String())):
            return text
    return None


def columns_behind(features: Sequence[str], matrix: np.ndarray) -> dict[str, Floats]:
    """Those that shifts, scales and logarithms alone made into features. Clipping is not undone."""
    found = {}
    for feature, values in zip(features, matrix.T.astype(float), strict=True):
        formula = parse(feature)
        while isinstance(formula, Call):
            match formula:
                case Call("-", (_, Number(shift))):
                    values = values + shift
                case Call("/", (_, Number(scale))):
                    values = values * scale
                case Call("log", _):
                    values = np.exp(values)
                case Call(name, _) if name not in ("clip", "coalesce"):
                    break
            formula = formula.args[0]
        if isinstance(formula, Column):
            found[formula.name] = values.round(6)  # so that a flag is 0 or 1 again
    return found
