"""What each meeting of a user with an item was worth, at the policy's weights."""

import numpy as np
import polars as pl

from trimtab.arrays import Floats, Ints
from trimtab.data import names
from trimtab.data.columns import Columns
from trimtab.data.shop import Shop
from trimtab.data.shop.shop import ITEM, USER
from trimtab.data.shop.spec import CLICK, ORDER
from trimtab.errors import InputError, located
from trimtab.formula import column_names, evaluate, parse
from trimtab.ranking.storage import load_policy
from trimtab.recall.channels.two_tower import TwoTowerSettings
from trimtab.recall.sequences import freshness, in_order

METRICS = {
    "clicks": "max(click, 1)",  # an order was clicked too, whether or not that was logged
    "orders": "order",
    "first_orders": "min(order, 1) * is_new_category",
    **dict.fromkeys(("gmv", "revenue", "value"), "order_value"),
}
_CEILING = 0.995
"""The quantile at which worth is capped, so that one bulk order is not the whole lesson."""


def worthy_meetings(
    shop: Shop, settings: TwoTowerSettings, random: np.random.Generator
) -> tuple[pl.DataFrame, Floats]:
    """A row for each user and item, in the order in which they first met, and its worth."""
    actions, kind = in_order(shop, random), pl.col(names.TYPE)
    kinds = sorted({CLICK, ORDER, *actions[names.TYPE].unique()} - {USER, ITEM, names.TIMESTAMP})
    met = actions.group_by(USER, ITEM, maintain_order=True).agg(
        pl.col(names.TIMESTAMP).last(),
        **{name: (kind == name).sum() for name in kinds}
        | {"order_value": pl.col(names.VALUE).filter(kind == ORDER).sum()},
    )
    items, ordered = met[ITEM].to_numpy(), (pl.col(ORDER) > 0).cast(pl.Int32)
    before = (ordered.cum_sum() - ordered).over(USER, "\0category")
    categories = pl.Series("\0category", shop.catalogue.category.codes[items])
    columns = Columns.of(
        {column.name: column.to_numpy() for column in met.drop(USER, ITEM)}
        | {
            names.PRICE: shop.catalogue.price[items],
            names.CATEGORY: shop.catalogue.category[items],
            "is_new_category": met.with_columns(categories)
            .select(before == 0)
            .to_series()
            .to_numpy(),
        }
    )
    worth, formulas = np.zeros(len(met)), METRICS | settings.metrics
    for metric, weight in metric_weights(settings).items():
        with located(f"metrics.{metric}"):
            if metric not in formulas:
                raise InputError(
                    'say what a meeting with an item earned of it, such as "order * price", or "0"'
                )
            worth += weight * np.nan_to_num(
                evaluate(parse(formulas[metric]), columns), posinf=0, neginf=0
            )
    if not (worth > 0).any():
        raise InputError("weights: at these, no event is worth anything")
    worth = _tempered(np.clip(worth, 0, np.quantile(worth[worth > 0], _CEILING)), items)
    return met, worth * met.select(freshness(settings.half_life)).to_series().to_numpy()


def _tempered(worth: Floats, items: Ints) -> Floats:
    """Each item keeps its total, shared by square roots, or big spenders are learnt by heart."""
    roots = np.sqrt(worth)
    return (
        roots * (np.bincount(items, worth) / np.maximum(np.bincount(items, roots), 1e-300))[items]
    )


def metric_weights(settings: TwoTowerSettings) -> dict[str, float]:
    """Of a policy that mixes several sets of weights, their mean."""
    weights: dict[str, float] = {}
    nothing = Columns.of({"": np.zeros(1)})
    for variant in load_policy(settings.policy).fixed.variants if settings.policy else ():
        for metric, weight in variant.weights.items():
            if metric in settings.weights:
                continue
            if column_names(weight):
                raise InputError(f"weights.{metric}: the policy's varies by request, so give one")
            number = float(evaluate(weight, nothing)[0])
            weights[metric] = weights.get(metric, 0) + variant.share * number
    weights = (weights | settings.weights) or {"clicks": 1.0}
    if not np.isfinite(list(weights.values())).all():
        raise InputError("weights: each must be a finite number")
    return {metric: weight for metric, weight in weights.items() if weight}
