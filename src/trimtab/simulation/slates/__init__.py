"""Environments in which an agent shows slates to many users at once. Start at `environment.py`."""
