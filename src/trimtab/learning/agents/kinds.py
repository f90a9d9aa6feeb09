"""The kinds of agent and of environment, by the names that an agents file gives."""

from collections.abc import Mapping
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from trimtab.data.config import convert
from trimtab.errors import InputError, suggestion

AGENTS: dict[str, Any] = {
    "random": "trimtab.learning.agents.baselines:Random",
    "popular": "trimtab.learning.agents.baselines:Popular",
    "myopic": "trimtab.learning.agents.baselines:Myopic",
    "reinforce": "trimtab.learning.agents.reinforce:Reinforce",
    "slateq": "trimtab.learning.agents.slateq:SlateQ",
    "tpgr": "trimtab.learning.agents.tpgr:Tpgr",
    "user_model": "trimtab.learning.agents.user_model:UserModel",
    "cascade": "trimtab.learning.agents.cascade:Cascade",
    "virtual_taobao": "trimtab.learning.agents.virtual_taobao:VirtualTaobao",
}
ENVIRONMENTS: dict[str, Any] = {
    "interest_evolution": "trimtab.simulation.slates.interest_evolution:InterestEvolution",
    "marketplace": "trimtab.simulation.slates.marketplace:Marketplace",
    "ratings": "trimtab.simulation.slates.ratings:Ratings",
}
"""Add your own class to either, or as an entry point. A file never names code to import."""


def agent_kind(name: str) -> Any:
    return _found(name, AGENTS, "agent")


def environment_kind(name: str) -> Any:
    return _found(name, ENVIRONMENTS, "environment")


def own_settings(kind: Any, table: Mapping[str, Any]) -> Any:
    return convert({key: value for key, value in table.items() if key != "kind"}, kind.Settings)


def _found(name: str, kinds: Mapping[str, Any], word: str) -> Any:
    if name in kinds:
        return resolve_name(kinds[name]) if isinstance(kinds[name], str) else kinds[name]
    installed = entry_points(group=f"trimtab.{word}s")
    if name not in installed.names:
        known = [*kinds, *installed.names]
        raise InputError(f"there is no kind of {word} '{name}'. {suggestion(name, known)}")
    return installed[name].load()
