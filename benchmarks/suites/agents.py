"""Each agent against its own ablation. The modules of `benchmarks/agents/` explain their figures.

`AGENTS_PARTS=reinforce,tpgr` runs only those modules.
"""

import os
import pkgutil
import sys
import time
from importlib import import_module

from benchmarks import agents


def run(seed, quick):
    parts = [module.name for module in pkgutil.iter_modules(agents.__path__)]
    figures = {}
    for part in os.environ.get("AGENTS_PARTS", ",".join(parts)).split(","):
        module = import_module(f"benchmarks.agents.{part}")
        if hasattr(module, "run"):
            figures |= (found := module.run(seed, quick))
            print(f"{part}, after {time.process_time():.0f} CPU-seconds: {found}", file=sys.stderr)
    return figures
