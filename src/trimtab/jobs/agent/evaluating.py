"""`trimtab agent evaluate`: what a trained agent would earn, without going live."""

import os
from typing import Any

from trimtab import progress
from trimtab.data.config import ConfigSource, convert
from trimtab.data.episodes import World
from trimtab.data.table import Aliases, TableSource
from trimtab.errors import InputError
from trimtab.evaluation.episodes.study import Question
from trimtab.learning.agents.agent import Agent
from trimtab.learning.agents.course import Course
from trimtab.learning.agents.judging import EPISODES, Judge
from trimtab.learning.agents.standings import Standings
from trimtab.learning.agents.storage import load_agent


def evaluate(
    settings: ConfigSource,
    agent: Agent | str | os.PathLike[str],
    *,
    candidates: TableSource = None,
    events: TableSource = None,
    items: TableSource = None,
    users: TableSource = None,
    columns: Aliases | None = None,
    episodes: int = EPISODES,
    seed: int = 0,
    **question: Any,
) -> Standings:
    """Judge an agent on the users that its training held out, and in the file's environment.

    Give the settings and tables that it was trained with. `question` takes `discount`, `horizon`,
    `drawn` and `success`.
    """
    asked = convert(question, Question)
    trained = agent if isinstance(agent, Agent) else load_agent(agent)
    tables = {"candidates": candidates, "events": events, "items": items, "users": users}
    course = Course.read(settings, trained.seed, columns=columns, **tables)
    if _outline(course.episodes.world) != _outline(trained.world):
        raise InputError(
            f"{course.name}: its items, features or slots are not those that the agent was "
            "trained on. Give the same settings and tables, or train it again."
        )
    judge = Judge.of(course, asked, episodes, seed)
    with progress.step("Judging the agent"):
        return Standings.of(judge, {"agent": [judge.judged(trained)]})


def _outline(world: World) -> dict[str, Any]:
    return world.identity | {"traits": None}
