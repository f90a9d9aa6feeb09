"""Every setting of the marketplace. Zero turns a feature off, and 1 does for a bias."""

from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from trimtab.data.config import Section

SCENES = ("feed", "search", "related")
FEED, SEARCH, RELATED = range(3)
KINDS = ("product", "merchant", "ad", "article", "video")
DAY = 86_400.0
MOST_TASTES = 20_000_000
MOST_ITEMS = 2_000_000
MOST_PERIOD_ROWS = 10_000_000

Share = Annotated[float, Meta(ge=0, le=1)]
Rate = Annotated[float, Meta(gt=0, lt=1)]
Size = Annotated[float, Meta(ge=0, le=3)]
Bias = Annotated[float, Meta(ge=0.01, le=100)]


class Users(Section, frozen=True):
    count: Annotated[int, Meta(ge=2, le=2_000_000)] = 5_000
    visits_per_day: Annotated[float, Meta(gt=0, le=50)] = 0.6
    requests_per_visit: Annotated[float, Meta(ge=1, le=50)] = 3.0
    bought_share: Rate = 0.2
    activity_spread: Size = 0.8
    interest_spread: Size = 1.0
    style_spread: Size = 0.4
    spending_spread: Size = 0.5
    novelty_spread: Size = 0.7
    adoption_spread: Size = 0.5
    patience_spread: Size = 0.4


class Traffic(Section, frozen=True):
    daily_rhythm: Share = 1.0
    weekly_rhythm: Share = 1.0
    noise: Share = 0.05
    shock_chance: Share = 0.05
    shock_size: Share = 0.4


class Catalogue(Section, frozen=True):
    items: Annotated[int, Meta(ge=1, le=MOST_ITEMS)] = 4_000
    categories: Annotated[int, Meta(ge=1, le=1_000)] = 40
    queries: Annotated[int, Meta(ge=1, le=100)] = 5
    popularity_skew: Size = 1.0
    quality_spread: Size = 0.5
    median_price: Annotated[float, Meta(ge=0.01, le=1e9)] = 30.0
    price_spread: Size = 0.6
    variant_step: Share = 0.1
    discounted: Share = 0.15
    stock: Share = 0.05
    merchants: Share = 0.25
    ads: Share = 0.05
    articles: Share = 0.1
    videos: Share = 0.1

    def __post_init__(self) -> None:
        if self.merchants + self.ads + self.articles + self.videos > 1 + 1e-9:
            raise ValueError("merchants, ads, articles and videos add up to more than 1")


class NewItems(Section, frozen=True):
    per_day: Annotated[int, Meta(ge=0, le=100_000)] = 10
    days: Annotated[int, Meta(ge=1, le=365)] = 30
    predictability: Share = 0.5
    poor_share: Share = 0.2
    investment: Size = 0.3


class Scene(Section, frozen=True):
    """The feed's defaults."""

    share: Share = 0.6
    candidates: Annotated[int, Meta(ge=1, le=2_000)] = 50
    slots: Annotated[int, Meta(ge=1, le=200)] = 10
    click_rate: Rate = 0.04
    order_rate: Rate = 0.08
    policy: str = "pctr * (0.1 + pcvr)"


class Search(Scene, frozen=True):
    share: Share = 0.25
    click_rate: Rate = 0.06
    order_rate: Rate = 0.12
    policy: str = "pctr * pcvr"


class Related(Scene, frozen=True):
    share: Share = 0.15
    click_rate: Rate = 0.03
    policy: str = "pctr * pcvr"


class Behaviour(Section, frozen=True):
    position_bias: Size = 1.0
    unfamiliarity: Size = 1.0
    price_sensitivity: Size = 0.4
    price_fit: Size = 0.6
    anchor_fit: Size = 0.6
    fatigue: Size = 0.03
    dwell: Annotated[float, Meta(ge=0, le=3_600)] = 20.0
    late_orders: Annotated[float, Meta(ge=0, lt=1)] = 0.2
    stimulation: Share = 0.08
    cannibalisation: Share = 0.3
    loyalty: Size = 0.3
    churn: Share = 0.003


class Predictions(Section, frozen=True):
    noise: Size = 0.2
    unfamiliar_noise: Size = 0.2
    new_category_bias: Bias = 2.0
    new_item_bias: Bias = 0.6
    learning_impressions: Annotated[float, Meta(ge=0, le=1e9)] = 300.0
    hidden_tastes: Share = 0.7


class Logging(Section, frozen=True):
    shuffled: Share = 0.0
    matured: bool = True
    weights: dict[str, tuple[float, float]] = {}

    def __post_init__(self) -> None:
        for name, (low, high) in self.weights.items():
            if name == "density" or not -1e100 < low < high < 1e100:
                raise ValueError(f"weights.{name}: give a weight's name and [lowest, highest]")


class Scenario(Section, frozen=True):
    days: Annotated[int, Meta(ge=1, le=3_650)] = 14
    pre_days: Annotated[int, Meta(ge=0, le=3_650)] = 0
    periods_per_day: Annotated[int, Meta(ge=1, le=1_440)] = 24
    users: Users = Users()
    traffic: Traffic = Traffic()
    catalogue: Catalogue = Catalogue()
    new_items: NewItems = NewItems()
    feed: Scene = Scene()
    search: Search = Search()
    related: Related = Related()
    behaviour: Behaviour = Behaviour()
    predictions: Predictions = Predictions()
    logging: Logging = Logging()

    def __post_init__(self) -> None:
        users = self.users
        if not any(scene.share for scene in self.scenes):
            raise ValueError("one of feed.share, search.share and related.share must be above 0")
        if users.count * self.catalogue.categories > MOST_TASTES:
            raise ValueError(f"users.count × catalogue.categories is above {MOST_TASTES:,}")
        if self.item_count > MOST_ITEMS:
            raise ValueError(f"the catalogue with its new items grows past {MOST_ITEMS:,}")
        requests = users.count * users.visits_per_day * users.requests_per_visit
        rows = requests * max(scene.candidates for scene in self.scenes) / self.periods_per_day
        if rows > MOST_PERIOD_ROWS:
            raise ValueError(
                f"a period would hold {rows:,.0f} candidates, and the limit is "
                f"{MOST_PERIOD_ROWS:,}. Raise periods_per_day or lower users.count."
            )

    @property
    def scenes(self) -> tuple[Scene, ...]:
        return self.feed, self.search, self.related

    @property
    def all_days(self) -> int:
        return self.pre_days + self.days

    @property
    def item_count(self) -> int:
        """With the items that are new on the first day, and all that will be launched."""
        return self.catalogue.items + self.new_items.per_day * (self.new_items.days + self.all_days)


def as_record(section: Section) -> Any:
    """A section of numbers in the form that compiled code can read."""
    fields = [(name, float) for name in section.__struct_fields__]
    return np.array([msgspec.structs.astuple(section)], fields)[0]
