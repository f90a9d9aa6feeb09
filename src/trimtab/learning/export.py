"""From a PyTorch network to the bytes of an ONNX file."""

import logging
import warnings
from copy import deepcopy

import numpy as np
import torch
from torch import nn
from torch.export import Dim

_LOGGERS = logging.getLogger("torch.onnx"), logging.getLogger("onnxscript")


def to_onnx(network: nn.Module, *examples: torch.Tensor | np.ndarray, free_axes: int = 1) -> bytes:
    """It takes `states`, `states_1` and so on, gives `values`, and holds its own weights.

    Each input may have any number of rows, unless its example has one. Likewise for its further
    `free_axes`.
    """
    free = dict.fromkeys(range(free_axes), Dim.DYNAMIC)
    levels = {logger: logger.level for logger in _LOGGERS}
    for logger in _LOGGERS:
        logger.setLevel(logging.ERROR)  # they remark on absent packages and unfolded constants
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            program = torch.onnx.export(
                deepcopy(network).cpu().eval(),
                tuple(torch.as_tensor(example).cpu() for example in examples),
                input_names=["states", *(f"states_{n}" for n in range(1, len(examples)))],
                output_names=["values"],
                dynamic_shapes=tuple(free if len(e) > 1 else None for e in examples),
                verbose=False,
            )
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of this machine
    return model.SerializeToString()
