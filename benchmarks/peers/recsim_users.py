"""Run in RecSim's environment: `python recsim_users.py USERS SEED`."""

import json
import sys
import time
from unittest.mock import MagicMock

import numpy as np

# These two import TensorFlow, for training agents. The environment calls neither.
for name in ("gin.tf", "recsim.simulator.runner_lib"):
    sys.modules[name] = MagicMock()

from recsim.environments import interest_evolution  # noqa: E402

users, seed = map(int, sys.argv[1:])
np.random.seed(seed)  # noqa: NPY002 (its users draw from NumPy's global generator)
settings = {"num_candidates": 10, "slate_size": 3, "resample_documents": True, "seed": seed}
environment = interest_evolution.create_environment(settings)
slate = [0, 1, 2]  # candidates are drawn afresh, so any three are a random slate
returns, steps, start = [], 0, time.process_time()
for _ in range(users):
    environment.reset()
    total, is_over = 0.0, False
    while not is_over:
        _, reward, is_over, _ = environment.step(slate)
        total, steps = total + reward, steps + 1
    returns.append(float(total))
print(json.dumps({"seconds": time.process_time() - start, "steps": steps, "returns": returns}))
