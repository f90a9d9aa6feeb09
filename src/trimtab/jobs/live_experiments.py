"""The experiments of a state folder's live release: how they stand, and ending one."""

import math
from contextlib import closing
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from trimtab.engine import changes, releasing
from trimtab.engine.lineup import Loader
from trimtab.engine.release import Plan
from trimtab.engine.settings import Layer
from trimtab.errors import FieldError, NotFound, suggestion
from trimtab.state.folder import StateFolder, StatePath, open_store

LARGEST_READ = 128 << 20
"""Of the state folder. A read-out holds the log in memory, and a worker has little to spare."""
_METRICS = {"clicks": "click", "orders": "order"}


class Difference(Struct):
    """Observed, per user, against the control. The 95% interval holds however often it is read."""

    arm: str
    metric: str
    change: float | None
    low: float | None
    high: float | None


class Standing(Struct):
    layer: str
    control: str
    users: dict[str, int]
    is_split_sound: bool
    differences: list[Difference]
    evidence: Literal["observed", "simulated"]


def standing(state: StatePath, layer: str) -> Standing:
    """In clicks, orders and sales. For a verdict on goals of your own, use `experiment`."""
    from trimtab.evaluation.experiments.result import Readout
    from trimtab.jobs.experiment import experiment

    folder = StateFolder.existing(state)
    if folder.size() > LARGEST_READ:
        problem = "the log is too large to read beside ranking. Use `trimtab experiment` on it."
        raise FieldError("layer", problem)
    with closing(open_store(folder.path)) as store:
        layer_of(Plan.load(releasing.live_release(store).content), layer)
        has_sales = store.latest_events(100_000).filter(type="order")["value"].count()
    settings = {
        "data": {"candidates": str(folder.path)},
        "metrics": _METRICS | ({"sales": "order_value"} if has_sales else {}),
        "goal": {"maximize": "orders"},
        "experiment": {"layer": layer},
    }
    found = experiment(settings)
    assert isinstance(found, Readout)
    differences = [
        Difference(name, metric, *map(_finite, (effect.change, *effect.change_interval)))
        for name, arm in found.arms.items()
        for metric, effect in arm.metrics.items()
    ]
    split = found.sample_ratio
    return Standing(layer, found.control, split.users, split.passed, differences, found.evidence)


def end(state: StatePath, layer: str, keep: str | None = None) -> int:
    """Its users return to their scenes' policies, or all get that of the arm to `keep`.

    Returns the number of the release.
    """

    def change(live: Plan) -> Plan:
        ended = layer_of(live, layer)
        plan = replace(live, layers={n: own for n, own in live.layers.items() if n != layer})
        if keep is not None:
            if keep not in ended.arms or ended.arms[keep].policy is None:
                raise FieldError("keep", f"it has no arm '{keep[:100]}' with a policy of its own")
            for scene in filter(ended.covers, live.scenes):
                plan = changes.with_policy(plan, ended.arms[keep].policy, scene, shadow=False)
        loader.load(plan, 0)
        return plan

    note = f"end the experiment {layer}" + (f", keeping the arm {keep}" if keep else "")
    folder = StateFolder.existing(state).path
    with closing(open_store(folder)) as store, closing(Loader(store, folder, {})) as loader:
        before = Plan.load(releasing.live_release(store).content)
        return releasing.publish(store, change, note, before).number


def layer_of(plan: Plan, name: str) -> Layer:
    if name not in plan.layers:
        advice = suggestion(name[:100], plan.layers)
        raise NotFound("layer", f"no experiment '{name[:100]}' is running. {advice}")
    return plan.layers[name]


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
