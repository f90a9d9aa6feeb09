"""Named scenarios, and scenarios in TOML: each lists only what differs from the defaults."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from trimtab.data.config import ConfigSource, config_name, convert, read_config
from trimtab.data.toml_text import toml_value
from trimtab.errors import InputError, located, suggestion
from trimtab.simulation.settings import Scenario

Changes = Mapping[str, Any]

_EXACT: Changes = {
    "noise": 0,
    "unfamiliar_noise": 0,
    "new_category_bias": 1,
    "new_item_bias": 1,
    "learning_impressions": 0,
    "hidden_tastes": 0,
}
_INDEPENDENT_PAGES: Changes = {
    "catalogue": {"stock": 0},
    "behaviour": dict.fromkeys(
        ("fatigue", "stimulation", "cannibalisation", "loyalty", "churn"), 0
    ),
}
_ALIKE = ("activity", "interest", "style", "spending", "novelty", "adoption", "patience")

NAMED: dict[str, Changes] = {
    "default": {},
    "null": {
        **_INDEPENDENT_PAGES,
        "users": {f"{trait}_spread": 0 for trait in _ALIKE},
        "predictions": _EXACT,
    },
    "replayable": {**_INDEPENDENT_PAGES, "logging": {"shuffled": 0.2}},
    "calibrated": {"predictions": _EXACT},
    "exploring": {"logging": {"shuffled": 0.1}},
    "volatile": {"traffic": {"noise": 0.15, "shock_chance": 0.5}},
    "launches": {"days": 30, "new_items": {"per_day": 40}},
}


def load_scenario(source: Scenario | ConfigSource = "default", *changes: Changes) -> Scenario:
    """From a name, a TOML file or a dictionary of its shape, where `base` names the start."""
    if isinstance(source, Scenario):
        settings = msgspec.to_builtins(source)
    elif isinstance(source, str) and (source in NAMED or not _looks_like_file(source)):
        settings = _named(source)
    else:
        own, _ = read_config(source, dict[str, Any])
        with located(config_name(source)):
            settings = _merged(_named(str(own.pop("base", "default"))), own)
            convert(settings, Scenario)
    for change in changes:
        settings = _merged(settings, change)
    return convert(settings, Scenario)


def to_toml(scenario: Scenario) -> str:
    """Every setting, in a file that `load_scenario` reads back."""
    lines = []
    for name, value in msgspec.to_builtins(scenario).items():
        if isinstance(value, dict):
            lines += ["", f"[{name}]"]
        entries = value if isinstance(value, dict) else {name: value}
        lines += [f"{key} = {toml_value(v)}" for key, v in entries.items()]
    return "\n".join(lines) + "\n"


def _looks_like_file(source: str) -> bool:
    return bool(Path(source).suffix) or Path(source).is_file()


def _named(name: str) -> Changes:
    if name not in NAMED:
        raise InputError(f"there is no scenario '{name}'. {suggestion(name, NAMED)}")
    return NAMED[name]


def _merged(settings: Changes, changes: Changes) -> Changes:
    merged = dict(settings)
    for key, value in changes.items():
        both_sections = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _merged(merged[key], value) if both_sections else value
    return merged
