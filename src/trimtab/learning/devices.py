"""Where and how PyTorch computes."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from trimtab.errors import InputError, suggestion

DEVICES = ("cpu", "cuda")


def device_named(name: str) -> torch.device:
    if name not in DEVICES:
        raise InputError(f"device: there is no '{name}'. {suggestion(name, DEVICES)}")
    if name == "cuda" and not torch.cuda.is_available():
        cause = "it finds no GPU" if torch.version.cuda else "it is a build for the CPU"
        raise InputError(f"device: PyTorch cannot use CUDA, as {cause}. Use --device cpu.")
    return torch.device(name)


@contextmanager
def repeatable(seed: int, threads: int = 1) -> Iterator[None]:
    """Seeded, and on few threads, which small networks prefer. The caller's settings come back.

    Networks are built on the CPU and then moved, so its generator is the only one in use.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed % 2**64)
            yield
    finally:
        torch.set_num_threads(before)
