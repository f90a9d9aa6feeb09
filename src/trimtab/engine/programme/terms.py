"""The programme's settings as they reach the store: checked, over no one's edit, and on record."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import msgspec

from trimtab.engine import audit
from trimtab.engine.campaigns.columns import ALWAYS_THERE
from trimtab.engine.campaigns.edits import ABSENT, ANY
from trimtab.engine.programme.feeding import rates_read
from trimtab.engine.programme.posted import Edit, settings_of
from trimtab.engine.programme.tables import Tables
from trimtab.engine.settings import DEFAULT_SCENE
from trimtab.errors import FieldError, InputError, Stale, suggestion
from trimtab.figures import count
from trimtab.state.folder import StateFolder
from trimtab.state.reading import recent_columns
from trimtab.state.store import Store
from trimtab.traffic.programme.listings import Listings
from trimtab.traffic.programme.roster import Roster
from trimtab.traffic.programme.settings import Settings
from trimtab.traffic.programme.targeting.targeter import Targeter

KIND = "programme"


def version_of(settings: Settings | None) -> str:
    return ABSENT if settings is None else sha256(_encoded(settings)).hexdigest()[:16]


def vet(settings: Settings, tables: Tables, folder: StateFolder) -> None:
    """Before any traffic the predictions cannot be checked, and the status tells later."""
    try:
        Listings(settings).add(Roster(), items := tables.items())
    except InputError as error:
        raise FieldError("items", str(error)) from None
    Targeter(settings.boosts.dqn)
    plan = tables.plan
    for scene in settings.boosts.scenes or ():
        if scene not in plan.scenes and DEFAULT_SCENE not in plan.scenes:
            advice = suggestion(scene[:100], plan.scenes)
            raise FieldError("boosts.scenes", f"there is no scene '{scene[:100]}'. {advice}")
    if not (known := recent_columns(folder)):
        return
    known |= {
        *ALWAYS_THERE,
        *items.columns,
        *(n for n, own in tables.aliases.items() if own in known),
    }
    lacking = (set(rates_read(settings, p).names) - known for p in plan.policies().values())
    for name in sorted(set.intersection(*lacking)):
        raise FieldError(
            "expected",
            f"neither the tables nor recent requests have a column '{name}'. Give the formulas "
            "for clicks, orders and gmv under [expected].",
        )


def save(store: Store, after: Settings | None, if_version: str | None) -> bool:
    """No settings stop it. Returns whether anything changed."""
    with store.together():
        before = settings_of(store)
        if if_version not in (None, version_of(before)) and not (if_version == ANY and before):
            last = "".join(
                f". The last change was by {change.actor}: {change.summary}"
                for change in store.audit.changes(1, kind=KIND)
            )
            raise Stale("version", f"the programme has been changed meanwhile{last}")
        if before == after:
            return False
        store.programme.put(_encoded(after) if after else None)
        reversal = Edit(_encoded(before) if before else None, version_of(after))
        audit.record(store, KIND, "new products", _summary(before, after), reversal)
    return True


def _encoded(settings: Settings) -> bytes:
    return msgspec.json.encode(settings, enc_hook=float)


def _summary(before: Settings | None, after: Settings | None) -> str:
    if after is None:
        return "Stopped the new-products programme."
    if before is None:
        limits = ((after.budget.impressions, "impressions"), (after.budget.sales, "in sales"))
        budget = " and ".join(f"{count(n)} {unit}" for n, unit in limits if n is not None)
        return f"Started the new-products programme for {after.items}, with {budget} a month."
    old, new = (_flat(msgspec.json.decode(_encoded(own))) for own in (before, after))
    keys = (key for key in old | new if old.get(key) != new.get(key))
    changes = (f"{key} from {old.get(key, 'none')} to {new.get(key, 'none')}" for key in keys)
    return f"Changed the new-products programme: {'; '.join(changes)}."


def _flat(settings: Mapping[str, Any], within: str = "") -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            found |= _flat(value, f"{within}{key}.")
        elif value is not None:
            found[within + key] = f"{value:,.15g}" if isinstance(value, float) else str(value)
    return found
