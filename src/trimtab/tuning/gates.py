"""A price gate works only if it falls faster than the rest of the score rises with the price."""

import itertools
from collections.abc import Mapping

import numpy as np

from trimtab.arrays import Floats
from trimtab.data.columns import Columns
from trimtab.errors import InputError
from trimtab.formula import Call, Column, Formula, column_names, evaluate, factors, walk


def refuse_leaky_gates(score: Formula, bounds: Mapping[str, tuple[float, float]]) -> None:
    """For each gate that multiplies the whole score, at every corner of the parameters' ranges."""
    values = np.array(list(itertools.product(*bounds.values())))
    corners = Columns(dict(zip(bounds, values.T.copy(), strict=True)), {}, np.arange(len(values)))
    for factor in factors(score):
        gate = next((p for p in walk(factor) if isinstance(p, Call) and p.name == "gate"), None)
        if gate is None or not isinstance(factor, Call):
            continue
        gated, low, high, steepness = gate.args
        if (_value(low, corners) < 0).any() or (
            _value(low, corners) >= _value(high, corners)
        ).any():
            raise InputError(f"{gate}: its first bound must stay from 0 to below its second")
        for name in (name for name in column_names(gated) if name not in bounds):
            rise, pace = _power(score, name, corners), _power(gated, name, corners)
            if not (pace > 0).all():
                continue
            is_whole = gate is (factor.args[0] if factor.name == "coalesce" else factor)
            if is_whole and (_value(steepness, corners) * pace <= rise).any():
                raise InputError(
                    f"{gate}: its steepness must stay above the power of {name} in the score, "
                    f"which reaches {np.nanmax(rise):g}. Otherwise the dearest items win."
                )
            if factor.name in ("max", "clip") and (rise > 0).any():
                raise InputError(
                    f"{factor}: with a floor under the gate, the score rises with {name} again "
                    "beyond it, and the dearest items win. Remove the floor."
                )


def _value(formula: Formula, corners: Columns) -> Floats:
    """NaN, which passes every check, if it depends on the log."""
    is_known = all(name in corners for name in column_names(formula))
    return evaluate(formula, corners) if is_known else np.full(len(corners), np.nan)


def _power(formula: Formula, name: str, corners: Columns) -> Floats:
    """The power of a column in a product."""
    match formula:
        case Call("*" | "/" as sign, (left, right)):
            return _power(left, name, corners) + _power(right, name, corners) * (
                1 if sign == "*" else -1
            )
        case Call("^", (base, exponent)) if name in column_names(base):
            return _power(base, name, corners) * _value(exponent, corners)
        case Call("sqrt", (base,)):
            return _power(base, name, corners) / 2
    return np.full(len(corners), float(formula == Column(name)))
