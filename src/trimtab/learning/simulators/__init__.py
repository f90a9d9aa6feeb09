"""Simulators learned from a log, and how faithful they are to users whom they never met."""
