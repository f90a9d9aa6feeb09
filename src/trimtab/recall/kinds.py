"""The kinds of channel, by the name that a settings file gives."""

from importlib import import_module
from importlib.metadata import entry_points

from trimtab.errors import InputError, suggestion
from trimtab.recall.channel import Channel

KINDS: dict[str, type[Channel] | str] = {
    "swing": "swing:Swing",
    "cosine": "cosine:Cosine",
    "graph": "graph:Graph",
    "two_tower": "two_tower:TwoTower",
    "expansion": "expansion:Expansion",
    "campaign": "campaign:Campaign",
    "popular": "popular:Popular",
    "discount": "discount:Discount",
    "agent": "agent:AgentChannel",
}
"""Add your own here, or as an entry point. A file never names code to import."""
ENTRY_POINTS = "trimtab.channels"


def channel_kind(name: str) -> type[Channel]:
    if name not in KINDS:
        installed = entry_points(group=ENTRY_POINTS)
        if name not in installed.names:
            known = [*KINDS, *installed.names]
            raise InputError(f"there is no kind of channel '{name}'. {suggestion(name, known)}")
        return installed[name].load()
    if not isinstance(found := KINDS[name], str):
        return found
    module, kind = found.split(":")
    return getattr(import_module(f"trimtab.recall.channels.{module}"), kind)
