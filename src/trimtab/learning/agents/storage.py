"""A trained agent as one file of arrays and JSON, from which it acts again in PyTorch."""

import os
from pathlib import Path

import msgspec

from trimtab.data.episodes import World
from trimtab.errors import InputError, located
from trimtab.learning import checkpoints
from trimtab.learning.agents.agent import Agent
from trimtab.learning.agents.kinds import agent_kind, own_settings

FILE_NAME = "agent.npz"
_IDENTITY = "agent"


def save_agent(agent: Agent, kind: str, folder: Path) -> None:
    stored = {
        "kind": kind,
        "settings": msgspec.to_builtins(agent.settings),
        "seed": agent.seed,
        "world": agent.world.identity,
        "weights": agent.state_dict(),
    }
    checkpoints.save(folder / FILE_NAME, _IDENTITY, stored)


def load_agent(folder: str | os.PathLike[str]) -> Agent:
    path = Path(folder, FILE_NAME)
    if (stored := checkpoints.load(path, _IDENTITY)) is None:
        raise InputError(f"{folder}: no agent here. `trimtab agent train` writes RUN/NAME.")
    with located(str(path)):
        kind = agent_kind(stored["kind"])
        agent = kind(World(**stored["world"]), own_settings(kind, stored["settings"]))
        agent.seed = stored.get("seed", 0)
        try:
            agent.load_state_dict(stored["weights"])
        except RuntimeError:
            raise InputError("its weights do not fit its settings. Train it again.") from None
    return agent.eval()
