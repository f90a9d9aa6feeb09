"""Plan an exploration from an ordinary log: what to draw, for how long, at what cost."""
