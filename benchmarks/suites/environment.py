"""Interest evolution against RecSim 0.2.4's own, under random slates of 3 from 10 candidates.

Both are timed in CPU seconds on one core, through their public `step`, with resets. Ours steps
1,024 users at once, which is the point of it; `speedup_one_user` steps one, as RecSim must.
Candidates are drawn afresh, so both are given the first three, and neither pays for a policy.
Returns are simulated. `return_difference` is ours less RecSim's, with a 95% interval.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.peers.environment import python_with
from trimtab.simulation.slates.actors import RandomActor
from trimtab.simulation.slates.interest_evolution import InterestEvolution, InterestSettings
from trimtab.simulation.slates.rollouts import rollouts

AT_ONCE = 1_024
# RecSim's own requirements include TensorFlow, which only its agents use.
RECSIM = ["--no-deps", "recsim==0.2.4"]
RECSIM_NEEDS = ["numpy==1.26.4", "gym==0.26.2", "gin-config", "absl-py", "six"]


def steps_per_second(users, steps, seed):
    environment = InterestEvolution(InterestSettings(users=users))
    slates, start = np.tile([0, 1, 2], (users, 1)), time.process_time()
    environment.reset(seed=seed)
    for _ in range(steps):
        environment.step(slates)
    return users * steps / (time.process_time() - start)


def theirs(users, seed):
    print(f"RecSim: {users:,} users", file=sys.stderr)
    script = Path(peers.__file__).with_name("recsim_users.py")
    command = [python_with("recsim", RECSIM_NEEDS, RECSIM), script, str(users), str(seed)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def run(seed, quick):
    peer = theirs(3_000 if quick else 10_000, seed)
    environment = InterestEvolution(InterestSettings(users=AT_ONCE))
    ours = rollouts(environment, RandomActor(environment.world, seed), 20_000, seed)
    returns, peer_returns = ours.totals, np.array(peer["returns"])
    difference = returns.mean() - peer_returns.mean()
    margin = 1.96 * np.sqrt(sum(r.var(ddof=1) / len(r) for r in (returns, peer_returns)))
    speed, peer_speed = steps_per_second(AT_ONCE, 5_000, seed), peer["steps"] / peer["seconds"]
    return {
        "steps_per_second": speed,
        "recsim_steps_per_second": peer_speed,
        "speedup": speed / peer_speed,
        "speedup_one_user": steps_per_second(1, 5_000, seed) / peer_speed,
        "users": len(returns),
        "recsim_users": len(peer_returns),
        "random_return": returns.mean(),
        "recsim_random_return": peer_returns.mean(),
        "return_difference": difference,
        "return_difference_low": difference - margin,
        "return_difference_high": difference + margin,
        "return_spread": returns.std(),
        "recsim_return_spread": peer_returns.std(),
        "steps_per_user": ours.lengths.mean(),
        "recsim_steps_per_user": peer["steps"] / len(peer_returns),
    }
