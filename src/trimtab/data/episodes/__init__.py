"""What reinforcement learning learns from: users' steps in order, from a log or an environment."""

from trimtab.data.episodes.episodes import Episodes, Steps
from trimtab.data.episodes.world import Observation, World

__all__ = ["Episodes", "Observation", "Steps", "World"]
