"""The networks behind recall channels. Each leaves vectors, so serving needs no PyTorch."""
