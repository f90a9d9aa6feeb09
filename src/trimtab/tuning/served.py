"""What a server ranks with now, which is where a tuning on its log starts."""

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import fields, replace

from trimtab.data import names
from trimtab.data.log import LogReader
from trimtab.data.spec import DataSpec
from trimtab.data.toml_text import toml_value
from trimtab.errors import InputError
from trimtab.formula import Formula
from trimtab.ranking.page import Page
from trimtab.ranking.policy import Policy

_NEVER_SENT = (names.REQUEST, names.TIMESTAMP, names.POSITION, names.PROPENSITY)


@dataclass(frozen=True)
class Served:
    """One scene of the live release."""

    name: str
    policy: Policy
    version: str
    requests: Formula | None
    """Holds for the scene's rows of the log. None if it is the only one."""
    tables: DataSpec
    """The server's items, users and column names."""

    @property
    def score(self) -> Formula | None:
        """None if no one formula gives the order."""
        policy = self.policy
        is_plain = not (policy.variants[1:] or policy.shift_limit or policy.networks)
        return policy.formula() if is_plain else None

    def completed(self, data: DataSpec) -> DataSpec:
        """With the server's tables and column names, where it has none of its own."""
        lacking = [role for role in ("items", "users") if getattr(data, role) is None]
        data = data.overridden(**{role: getattr(self.tables, role) for role in lacking})
        aliases = {n: own for n, own in self.tables.columns.items() if n not in _NEVER_SENT}
        if not aliases:
            return data
        reader = LogReader(replace(data, columns=aliases | data.columns), {})
        tables = [reader.candidates, *reader.attributes.values()]
        usable = {n: own for n, own in aliases.items() if any(n in table for table in tables)}
        return replace(data, columns=usable | data.columns)


def page_to_tune(
    written: Page | None, data: DataSpec, scenes: list[Served]
) -> tuple[Page, DataSpec, list[str]]:
    """The file's page or else the live one, the data that it needs, and notes on the choice."""
    if written is not None or not scenes:
        page = (written or Page()).rewritten(data.formula)
        return page, data, [note for scene in scenes if (note := _difference(page, scene))]
    first = scenes[0]
    if any(_settings(scene.policy.page) != _settings(first.policy.page) for scene in scenes):
        raise InputError(
            f"page: the log's scenes ({', '.join(scene.name for scene in scenes)}) serve different "
            f"pages. Tune one at a time, with filter = '{first.requests}' under [data]."
        )
    note = f"The goals have no [page], so this is for the page that the scene {first.name} serves."
    return first.policy.page, first.completed(data), [note]


def page_settings(page: Page) -> dict[str, Any]:
    """As a goals file would spell it."""
    return {"slots": page.slots, "exposure": page.exposure} | _stated(page)


def _stated(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_stated, value))
    if not isinstance(value, msgspec.Struct):
        return value
    given = ((field, getattr(value, field.name)) for field in fields(value))
    return {f.name: _stated(own) for f, own in given if own not in (f.default, [], {})}


def _settings(page: Page) -> dict[str, Any]:
    """With every formula in one spelling."""
    return page_settings(page.rewritten(DataSpec().formula))


def _difference(page: Page, scene: Served) -> str | None:
    ours, theirs = _settings(page), _settings(scene.policy.page)
    differences = [
        f"{key} is {_shown(ours.get(key))} here and {_shown(theirs.get(key))} there"
        for key in ours | theirs
        if ours.get(key) != theirs.get(key)
    ]
    if not differences:
        return None
    return (
        f"[page] is not the page that the scene {scene.name} serves: {'; '.join(differences)}. "
        "Leave [page] out to tune for the live one."
    )


def _shown(setting: Any) -> str:
    return "not set" if setting is None else toml_value(setting)
