import numpy as np
import pytest

from trimtab.traffic.programme.calibration import DAY, Calibration

KNOWN = np.array([5.0, 500.0, np.nan])
CLICK_BIAS, ORDER_BIAS = np.array([1.5, 1.1, 1.0]), np.array([1.8, 1.2, 0.9])


def fed(days, late_share):
    """Late orders take one to three days, and traffic grows, so most clicks are young."""
    random, calibration, pending = np.random.default_rng(0), Calibration(), np.zeros((3, 0))
    for hour in range(24 * days):
        now, size = 1e9 + 3_600 * (hour + 1), 2_000 + 20 * hour
        kind = random.integers(3, size=size)
        calibration.shown(KNOWN[kind], np.full(size, 0.2))
        kind = kind[random.random(size) < 0.2 * CLICK_BIAS[kind]]
        times = now - 3_600 * random.random(len(kind))
        calibration.clicked(KNOWN[kind], times, np.full(len(kind), 0.2))
        delays = (random.random(len(kind)) < late_share) * random.uniform(DAY, 3 * DAY, len(kind))
        buys = random.random(len(kind)) < 0.2 * ORDER_BIAS[kind]
        pending = np.c_[pending, np.array([KNOWN[kind], times, times + delays])[:, buys]]
        calibration.ordered(*pending[:, pending[2] <= now])
        pending = pending[:, pending[2] > now]
    return calibration, now


@pytest.mark.parametrize("days", [9, 20])
def test_each_band_finds_its_bias_though_many_orders_are_yet_to_come(days):
    calibration, now = fed(days, late_share=0.6)
    found = calibration.corrections(now)
    clicks, orders = found.of(KNOWN[:2])
    assert [*clicks, found.clicks[-1]] == pytest.approx(CLICK_BIAS, rel=0.03)
    assert [*orders, found.orders[-1]] == pytest.approx(ORDER_BIAS, rel=0.04)
    assert calibration.ripeness(DAY * np.array([0.5, 2, 4])) == pytest.approx(
        [0.4, 0.7, 1], abs=0.02
    )


def test_with_no_data_predictions_stand():
    clicks, orders = Calibration().corrections(1e9).of(np.array([0.0, 1e6]))
    assert [*clicks, *orders] == pytest.approx([1] * 4)
