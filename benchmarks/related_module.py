"""The marketplace's related-items module, with recall and predictors learnt from its own log."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import trimtab
from trimtab.data.shop import ShopSpec, read_shop
from trimtab.jobs.building.candidates import Past
from trimtab.jobs.recall import learned
from trimtab.prediction.behaviour.spec import BehaviourSpec
from trimtab.recall.blend import Recall
from trimtab.recall.channel import Materials
from trimtab.recall.settings import Plan
from trimtab.simulation.market import Arm, Market
from trimtab.simulation.offer import START
from trimtab.simulation.scenarios import load_scenario
from trimtab.simulation.settings import DAY, RELATED
from trimtab.simulation.supplier import Supplied
from trimtab.simulation.tables import Tables

DAYS, CLICK_DAYS, CANDIDATES = 28, 10, 60
CHANNELS = {
    "swing": {"quota": 15},
    "swing_price": {"kind": "swing", "price_bands": 4, "quota": 15},
    "graph": {"quota": 10, "epochs": 4},
    # The published 500 yuan is far above this shop's prices, so it is twice their median here.
    "discount": {"quota": 10, "above": 60},
    "popular": {"quota": 10},
}
_LOGGED = ["request_id", "user_id", "item_id", "timestamp", "anchor_id", "anchor_price", "price"]
_BUILD = {
    "examples": {"requests": 5_000, "tuning": 300},
    "goal": {"margin": 0},
    "report": {"holdout": "0d"},
}
_FEATURES = {"numbers": ["price", "same_category"]}


class Module:
    """After four weeks under the site's own ranking. Each trial is of the same next day."""

    def __init__(self, seed, users):
        changes = {
            "days": DAYS + 1,
            "periods_per_day": 1,
            "users": {"count": users},
            "catalogue": {"items": 2_000, "categories": 20},
            "related": {"share": 0.5},
            "logging": {"shuffled": 0.1},
        }
        self.seed, self.market = seed, Market(load_scenario("default", changes), seed)
        tables, shown, events = Tables(self.market), [], []
        for _ in range(DAYS):
            period = self.market.step()
            rows = tables.candidates(period).filter(pl.col("scene") == "related")
            shown.append(rows.drop_nulls("position").select(*_LOGGED, "position", "clicked"))
            events.append(tables.events(period))
        self.last_requests = period.offer.requests[period.offer.requests["scene"] == RELATED]
        seconds = pl.col("timestamp").dt.epoch("s")
        self.events = pl.concat(events).with_columns(seconds)
        self.events = self.events.filter(pl.col("timestamp") < START + DAYS * DAY).select(
            "request_id", "user_id", "item_id", "type", "timestamp", "category", "value"
        )
        inventory = self.market.fork().world.inventory
        inventory.start_day(DAYS)  # the prices of the day of the trial
        self.prices, self.categories = inventory.items["price"], inventory.items["category"]
        listed = tables.items().select("item_id", "category", outside_price="price")
        self.items = listed.with_columns(price=self.prices).filter(pl.col("price") > 0)
        self.shown = self._described(pl.concat(shown).with_columns(seconds))

    def learn(self):
        spec = ShopSpec(self.events, self.items)
        plans = {name: Plan.of(name, table) for name, table in CHANNELS.items()}
        shop = read_shop(spec, item_fields=plans["discount"].settings.item_fields())
        learn = partial(learned, device="cpu", seed=self.seed)
        self.recall = Recall.build(Materials(shop, self.seed, learn), plans)
        self.past = Past.of(shop.catalogue, self.events, BehaviourSpec())
        recent = self.shown.filter(pl.col("timestamp") >= START + (DAYS - CLICK_DAYS) * DAY)
        clicks = self.shown.filter(clicked=1).drop("position")
        same_day = {"pcvr": {"outcome": "order > 0", "given": "click > 0"}}
        two_windows = {"pcvr": same_day["pcvr"] | {"early": "1d"}}
        self.models = {
            "pctr": self._trained(recent, {"pctr": "clicked"}, {}, False),
            "pctr_price": self._trained(recent, {"pctr": "clicked"}, {}, True),
            "pcvr": self._trained(clicks, same_day, {"outcomes": "all"}, False),
            "pcvr_price": self._trained(clicks, same_day, {"outcomes": "all"}, True),
            "pcvr_late": self._trained(
                clicks, two_windows, {"outcomes": "all", "window": "7d"}, True
            ),
        }

    def candidates(self, requests, available, channels, models):
        """A table with the predictions of these models, and `sources`."""
        built, asked = self.recall, _asked(requests)
        plans = {name: built.plans[name] for name in (*channels, "popular")}
        recall, ids = Recall(built.catalogue, plans, built.tables, CANDIDATES), built.catalogue.ids
        anchors = built.catalogue.codes(map(str, requests["anchor"]))
        queries = self.past.queries(asked.with_columns(anchor_code=anchors))
        lists = recall.find_all(queries, available[ids.astype(int)])
        items = ids.astype(int)[lists.items]
        rows = asked.with_columns(anchor_price=self.prices[requests["anchor"]])[lists.query]
        rows = self._described(rows.with_columns(item_id=items, price=self.prices[items]))
        key = pl.col("request_id", "item_id").cast(pl.Int64)
        for name in models:
            scored = trimtab.predict(self.models[name], rows, items=self.items)
            scored = scored.select(key, name.partition("_")[0])
            rows = rows.join(scored, on=["request_id", "item_id"], maintain_order="left")
        return rows.with_columns(sources=pl.Series(recall.source_names(lists.sources).tolist()))

    def built_pages(self, requests, available):
        """`trimtab build` at a small size, which sees the events and the items alone."""
        items = self.items.with_columns(in_stock=available[self.items["item_id"]])
        events = self.events.drop("request_id")
        with tempfile.TemporaryDirectory() as scratch:
            run = Path(scratch, "run")
            trimtab.build(_BUILD, run, events=events, items=items, seed=self.seed)
            pages = trimtab.recommend(run, _asked(requests))
        key = pl.col("request_id", "item_id").cast(pl.Int64)
        return pages.select(key, pctr=1 / pl.col("position"), pcvr=1.0)

    def trial(self, policy, find=None):
        """The module's expected totals under the marketplace's truth, and the rows that it showed.

        `find` gives a table of candidates, in the order of the requests.
        """
        market = self.market.fork()
        period = market.step([Arm("trial", {"related": policy})], None, find and _Outside(find))
        offer, scenario = period.offer, market.scenario
        is_related = offer.requests["scene"] == RELATED
        pages = period.pages[is_related]
        rows, slots = pages[pages >= 0], np.nonzero(pages >= 0)[1]
        items = market.world.inventory.items[offer.items[rows]]
        exposure = np.log2(slots + 2.0) ** -scenario.behaviour.position_bias
        clicks = exposure * period.truth.click[rows]
        orders = clicks * period.truth.order[rows]
        paid = items["price"] * (1 + scenario.catalogue.variant_step * (items["variants"] - 1) / 2)
        visitors = len(np.unique(offer.requests["user"][is_related]))
        return {
            "clicks": clicks.sum() / visitors,
            "order_value": (orders @ paid) / orders.sum(),
            "orders": orders.sum() / visitors,
            "value": (orders @ paid) / visitors,
        }, rows - offer.offsets[np.argmax(is_related)]

    def _described(self, rows):
        own, anchors = (self.categories[rows[name]] for name in ("item_id", "anchor_id"))
        return rows.with_columns(same_category=(own == anchors) * 1)

    def _trained(self, rows, targets, data, knows_prices):
        settings = {"data": data, "targets": targets, "features": _FEATURES}
        settings["training"] = {"folds": 1, "warmup": 0.7 if data else 0.3, "trees": 200}
        settings |= {"behaviour": {}} if knows_prices else {}
        tables = {"candidates": rows, "events": self.events, "items": self.items}
        return trimtab.train(settings, **tables, seed=self.seed).model


def _asked(requests):
    return pl.DataFrame(
        {
            "request_id": requests["id"],
            "user_id": list(map(str, requests["user"])),
            "timestamp": START + requests["time"],
            "anchor_id": requests["anchor"],
        }
    )


class _Outside:
    scene = RELATED

    def __init__(self, find):
        self._find = find

    def supply(self, requests, available):
        rows = self._find(requests, available)
        ends = np.searchsorted(rows["request_id"].to_numpy(), requests["id"], side="right")
        return Supplied(np.r_[0, ends], *(rows[n].to_numpy() for n in ("item_id", "pctr", "pcvr")))
