"""How long an item's stock will last."""

import numpy as np
from msgspec import Struct
from scipy.special import gammaincinv

FEW_CLICKS = 10
_PRIOR_ORDERS = 3.0
"""The category's conversion weighs as much as this many of the item's own orders."""
_CLICKS_DOUBT = 0.25
"""How far an item's daily clicks drift, relatively, however many have been counted."""


class Cover(Struct, frozen=True):
    """Predicted, with an 80% interval."""

    stock: float
    orders_per_day: float
    days: float
    low: float
    high: float


def cover(
    stock: float, clicks: float, days: float, orders: float, due: float, conversion: float
) -> Cover:
    """`clicks` came in the recent `days`. `orders` came where the category's `conversion` would
    have given `due` by now. An order takes one unit."""
    known = orders + _PRIOR_ORDERS
    rate = clicks / days * conversion * known / (due + _PRIOR_ORDERS)
    if stock <= 0:
        return Cover(0.0, rate, 0.0, 0.0, 0.0)
    shape = 1 / (1 / known + 1 / clicks + 1 / stock + _CLICKS_DOUBT**2)
    high, low = (stock / rate * shape / gammaincinv(shape, np.array([0.1, 0.9]))).tolist()
    return Cover(stock, rate, stock / rate, low, high)
