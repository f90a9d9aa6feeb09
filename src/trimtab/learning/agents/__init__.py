"""Reinforcement-learning recommenders, a file each. Start at `agent.py`."""
