"""Personalised weights: from an exploration log to a network that sets them per request."""
