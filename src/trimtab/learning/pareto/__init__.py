"""Pareto-efficient training: a ranking model of several objectives, and their weights."""
