"""Judge a policy over whole episodes, from a log of another. None of this needs PyTorch."""
