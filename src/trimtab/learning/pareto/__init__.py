"""Pareto-efficient training: a ranking model of several objectives, and the weights between them."""
