"""The demo's marketplace, and what its operators have set up in it."""

from pathlib import Path
from typing import Any

import polars as pl

from trimtab import progress
from trimtab.data import names
from trimtab.data.files import write_table
from trimtab.engine.audit import acting
from trimtab.engine.engine import Engine
from trimtab.simulation.scenarios import load_scenario
from trimtab.simulation.settings import DAY, SCENES
from trimtab.simulation.tables import Tables
from trimtab.simulation.visitors import Backend, Visitors

SCENARIO: dict[str, Any] = {
    "days": 180,
    "periods_per_day": 48,
    "users": {"count": 700},
    "catalogue": {"items": 400, "categories": 6},
    "new_items": {"per_day": 4, "days": 14},
    **{scene: {"candidates": 30, "click_rate": 0.1} for scene in SCENES},
}
PROGRAMME = {
    "budget": {"impressions": 30_000, "sales": 6_000},
    "days": 14,
    "probing": {"impressions": 40},
    "tiers": {"b": {"points": 1.3, "guarantee": 60}, "a": {"points": 2, "guarantee": 120}},
    "graduation": {"impressions": 250},
}
_ARMS = {
    "control": {"share": 0.5},
    "new_categories": {"share": 0.5, "score": "pctr * (0.1 + pcvr * (1 + is_new_category))"},
}


class Shop:
    def __init__(self, folder: Path, seed: int, origin: float) -> None:
        self.state, self._folder = folder / "state", folder
        self._visitors = Visitors(load_scenario(SCENARIO), seed, origin)
        self._items, self._day = Tables(self._visitors).items(), -1
        write_table(Tables(self._visitors).users(), folder / "users.parquet")
        self._list_items()

    @property
    def is_open(self) -> bool:
        return self._visitors.now < self._visitors.scenario.days * DAY

    def trade(self, backend: Backend) -> None:
        """For one period."""
        self._list_items()
        self._visitors.visit(backend)

    def make_history(self, days: int) -> None:
        """The programme starts after the first day, and the campaigns run on the last."""
        periods = self._visitors.scenario.periods_per_day
        with (
            acting("demo", "Python"),
            Engine(self._settings(), self.state, "event") as engine,
            progress.step(f"Simulating {days} days of history", days * periods) as advance,
        ):
            (self.state / names.SIMULATED).write_text("All in this folder is simulated.\n")
            for period in range(days * periods):
                if period == min(1, days - 1) * periods:
                    engine.programme.start(PROGRAMME)
                if period == (days - 1) * periods:
                    engine.campaigns.book_all(self._campaigns(), force=True, quote=False)
                self.trade(engine)
                advance()

    def _settings(self) -> dict[str, Any]:
        scenes = zip(SCENES, self._visitors.scenario.scenes, strict=True)
        return {
            "scenes": {name: {"score": own.policy, "slots": own.slots} for name, own in scenes},
            "layers": {"feed_ranking": {"scenes": ["feed"], "arms": _ARMS}},
            "data": {role: str(self._folder / f"{role}.parquet") for role in ("items", "users")},
        }

    def _campaigns(self) -> dict[str, dict[str, Any]]:
        start = self._visitors.site.now
        promises = {
            "Weekly offers": ("discount > 0", {"metric": "impressions", "lift": 0.15}, 7),
            "Category c04": ("category == 'c04'", {"metric": "impressions", "total": 24_000}, 14),
        }
        return {
            name: {"items": items, "goal": goal, "start": start, "end": start + days * DAY}
            for name, (items, goal, days) in promises.items()
        }

    def _list_items(self) -> None:
        """Each day's table has that day's launches, and the stock as it stands."""
        if (day := int(self._visitors.now // DAY)) == self._day:
            return
        self._day, market = day, self._visitors
        age, items = day - pl.col("launch_day"), market.world.inventory.items
        listed = self._items.with_columns(
            name=pl.format(
                "{} {} by {}",
                pl.col("kind").cast(pl.String).str.to_titlecase(),
                names.ITEM,
                "seller_id",
            ),
            is_new=(age < market.scenario.new_items.days).cast(pl.Int8),
            stock=pl.Series(items["stock"].copy()),
        )
        write_table(listed.filter(age >= 0).drop("launch_day"), self._folder / "items.parquet")
