"""The neural predictor: its network, its examples and its training."""
