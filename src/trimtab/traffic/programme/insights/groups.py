"""Attributes as a few named groups each: the commonest labels, or bands of a number."""

from itertools import pairwise

import numpy as np

from trimtab.arrays import Floats
from trimtab.data.vectors import Vectors
from trimtab.formula import Text
from trimtab.formula.text import number_label


def grouped(trait: Floats | Text | Vectors, most: int, bands: int) -> Text | None:
    """Rows that fit no group have the code -1. None if there are not two groups to compare."""
    if isinstance(trait, Vectors):
        return None
    if not isinstance(trait, Text):
        known = np.isfinite(trait)
        if len(np.unique(trait[known])) > bands:
            return _banded(trait, bands)
        trait = Text.of_numbers(np.where(known, trait, np.nan))
    counts = np.bincount(trait.codes, minlength=len(trait.labels)) * (trait.labels != "")
    common = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts > 1))]
    places = np.full(len(counts), -1, np.int32)
    places[common] = np.arange(len(common))
    return Text(places[trait.codes], trait.labels[common]) if len(common) > 1 else None


def _banded(values: Floats, bands: int) -> Text:
    known = np.isfinite(values)
    exact = np.quantile(values[known], np.arange(1, bands) / bands, method="higher")
    cuts = np.unique([float(f"{cut:.3g}") for cut in exact])
    if len(cuts) < len(np.unique(exact)):  # such as dates, which differ in later digits
        cuts = np.unique(exact)
    edges = list(map(number_label, cuts))
    between = [f"{low} to under {high}" for low, high in pairwise(edges)]
    labels = np.array([f"under {edges[0]}", *between, f"{edges[-1]} or more"], object)
    return Text(np.where(known, cuts.searchsorted(values, side="right"), -1), labels)
