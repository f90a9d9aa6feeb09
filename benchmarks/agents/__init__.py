"""The parts of the `agents` benchmark. Each module has `run(seed, quick)`, giving its figures."""

import numpy as np
from scipy import stats


def seeds_of(seed, quick):
    return range(1000 * seed, 1000 * seed + (2 if quick else 5))


def with_interval(name, values):
    """The mean over seeds, and its 95% interval as `NAME_low` and `NAME_high`."""
    mean, reach = np.mean(values), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return {
        name: float(mean),
        f"{name}_low": float(mean - reach),
        f"{name}_high": float(mean + reach),
    }
