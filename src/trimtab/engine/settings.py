"""The serving file: scenes, their policies, and the experiments on them."""

from typing import Annotated, Any, Literal

import msgspec

from trimtab.data.config import Section

DEFAULT_SCENE = "default"
CONTROL = "control"

Name = Annotated[str, msgspec.Meta(pattern=r"^[\w.-]{1,100}$")]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Weight = Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]
# Not a tuple: beside a bounded number in a union, one crashes msgspec 0.23 in garbage collection.
Range = Annotated[list[Weight], msgspec.Meta(min_length=2, max_length=2)]


class Ranked(Section, frozen=True, kw_only=True, omit_defaults=True):
    policy: Any = None
    """A policy's folder; in a release, the content of its file."""
    score: str | None = None

    def __post_init__(self) -> None:
        if self.policy is not None and self.score is not None:
            raise ValueError("give `policy` or `score`, not both")

    @property
    def ranks(self) -> bool:
        return self.policy is not None or self.score is not None


class Scene(Ranked, frozen=True, kw_only=True):
    slots: int | None = None
    exposure: str | list[float] | None = None
    page: dict[str, Any] = {}
    """Keys of `[page]`, which replace those of every policy served here."""
    calibration: dict[str, str] = {}
    model: Any = None
    """A model's folder; in a release, the name of its copy in the state folder."""
    recall: Any = None
    """Likewise a built recall, which lets the scene recommend."""
    shadow: Any = None
    remember: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.ranks:
            raise ValueError("a scene needs a `policy` or a `score`")


class Arm(Ranked, frozen=True, kw_only=True):
    share: Share
    weights: dict[str, Weight | Range] = {}
    """By term: a weight, or the range that each request draws one from."""
    shuffle: Literal["page", "candidates"] | None = None


class Layer(Section, frozen=True, omit_defaults=True):
    arms: Annotated[dict[Name, Arm], msgspec.Meta(min_length=1, max_length=20)]
    scenes: list[str] | None = None
    salt: str | None = None

    def __post_init__(self) -> None:
        if sum(arm.share for arm in self.arms.values()) > 1 + 1e-9:
            raise ValueError("the arms' shares add up to more than 1")

    def covers(self, scene: str) -> bool:
        return self.scenes is None or scene in self.scenes


class Holdout(Section, frozen=True, omit_defaults=True):
    """Users who take part in no layer."""

    share: Share
    salt: str | None = None
    policies: dict[str, Any] = {}
    """By scene, a policy that they keep whatever is deployed to the scene later."""


class Tables(Section, frozen=True, omit_defaults=True):
    items: Any = None
    users: Any = None
    columns: dict[str, str | Annotated[list[str], msgspec.Meta(min_length=1)]] = {}
    in_stock: str | None = None
    variant_price: Literal["lowest", "popular", "mean", "highest"] = "lowest"
    """As in a shop's file. They apply where a scene has `recall`."""


class Logging(Section, frozen=True, omit_defaults=True):
    events: list[Annotated[str, msgspec.Meta(pattern=r"^[^\W\d]\w{0,99}$")]] = []
    columns: list[str] = []
    """Attributes and features to log even if no policy reads them."""
    retention: str | None = None


class Settings(Section, frozen=True, omit_defaults=True):
    scenes: Annotated[dict[Name, Scene], msgspec.Meta(min_length=1, max_length=1000)]
    layers: dict[Name, Layer] = {}
    holdout: Holdout | None = None
    data: Tables = Tables()
    log: Logging = Logging()
