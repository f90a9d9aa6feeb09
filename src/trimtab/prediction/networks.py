"""Run an exported network with ONNX Runtime. Nothing here needs PyTorch."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trimtab import extras
from trimtab.arrays import Floats
from trimtab.errors import InputError

_TYPES = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(int32)": np.int32}


class Network:
    """An ONNX model from arrays to one array, run on the caller's thread."""

    def __init__(self, content: bytes) -> None:
        extras.require("onnx", "running a network")
        # Unless told so before it loads, ONNX Runtime reports its use to its makers.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnx
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.add_session_config_entry("session.load_model_format", "ONNX")
        try:
            if _refers_outside(onnx.load_model_from_string(content)):
                raise InputError("the network refers to other files, and must hold all its weights")
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
            self._inputs = [(each.name, _TYPES[each.type]) for each in self._session.get_inputs()]
            (self._output,) = ([each.name] for each in self._session.get_outputs())
        except InputError:
            raise
        except Exception:  # the runtime's errors share no narrower class
            raise InputError("damaged, or not an ONNX model of numbers with one output") from None

    def __call__(self, *arrays: ArrayLike) -> Floats:
        found = self.unchecked(*arrays)
        if not np.isfinite(found).all():
            raise InputError("the network's answer is not a finite number")
        return found.astype(float)

    def unchecked(self, *arrays: ArrayLike) -> np.ndarray:
        """Its answer as it is, finite or not."""
        try:
            pairs = zip(self._inputs, arrays, strict=True)
            given = {name: np.asarray(array, kind) for (name, kind), array in pairs}
            return self._session.run(self._output, given)[0]
        except Exception:
            shapes = " and ".join(str(np.shape(array)) for array in arrays)
            raise InputError(f"the network cannot take rows of shape {shapes}") from None

    def bound(self, given: np.ndarray, found: np.ndarray) -> Callable[[], None]:
        """Each call fills `found` from what `given` then holds, sooner than a plain call would.

        It raises the runtime's own errors, as when the arrays do not suit the network.
        """
        from onnxruntime import OrtValue

        binding = self._session.io_binding()
        binding.bind_ortvalue_input(self._inputs[0][0], OrtValue.ortvalue_from_numpy(given))
        binding.bind_ortvalue_output(self._output[0], OrtValue.ortvalue_from_numpy(found))
        return partial(self._session.run_with_iobinding, binding)


def _refers_outside(part: Any) -> bool:
    """Tensors may lie anywhere: in attributes, functions and nested graphs too."""
    for field, value in part.ListFields():
        if field.name == "external_data" or (field.name == "data_location" and value):
            return True
        if field.message_type and any(
            map(_refers_outside, value if field.is_repeated else [value])
        ):
            return True
    return False
