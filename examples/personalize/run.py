"""From a server's exploration arm, through `personalize`, to a test against fixed weights.

A real server runs on loopback, and the marketplace's users call it. Every figure is simulated.
"""

import argparse
import json
import math
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

import numpy as np

import trimtab
from trimtab.data import names
from trimtab.data.log import LogReader
from trimtab.data.spec import DataSpec
from trimtab.formula import Column
from trimtab.reports.experiment_summary import experiment_summary
from trimtab.reports.exploration import plan_summary
from trimtab.reports.personalization import personalization_summary
from trimtab.simulation.scenarios import load_scenario
from trimtab.simulation.settings import DAY
from trimtab.simulation.tables import Tables
from trimtab.simulation.visitors import Visitors

HERE = Path(__file__).parent
GAIN, SHARE, MOST_DAYS, TOLERANCE = 0.2, 1.0, 6, 1e-5
SERVING = """\
[data]
users = "users.parquet"

[scenes.feed]
score = "pctr * (0.1 + pcvr)"
slots = 5
"""


class Backend(trimtab.Client):
    def events(self, events):
        """Nothing here reads impressions, and they are most of the events."""
        return super().events(event for event in events if event["type"] != "impression")


@contextmanager
def server(folder):
    command = [sys.executable, "-m", "trimtab", "serve", "serve.toml", "--state", "state"]
    command += ["--port", "0", "--json"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            started = "".join(takewhile(lambda line: line != "}\n", process.stdout)) + "}"
            with Backend(json.loads(started)["url"], timeout=60) as client:
                yield client
        finally:
            process.terminate()


def trade(visitors, client, state, days):
    """Once the server has taken up the latest release."""
    while client.health().release < trimtab.releases(state, last=1)[0].number:
        time.sleep(0.1)
    for _ in range(days * visitors.scenario.periods_per_day):
        visitors.visit(client)
    time.sleep(1)  # for the last pages to reach the log


def weight_gap(policy, state, users, arm):
    """The largest difference between a served weight and the same request's offline one."""
    (network,) = policy.networks
    data = DataSpec(state, users=users, filter=f'arm_trial == "{arm}"')
    batch = LogReader(data).read([*policy.formulas, *map(Column, network.outputs)]).batch
    offline, _ = network.columns(batch)
    return max(np.abs(offline[n] - batch.columns.number(n)).max() for n in network.outputs)


def main(folder, seed):
    folder.mkdir(parents=True)
    for name in ("goals.toml", "test.toml"):
        shutil.copy(HERE / name, folder)
    goals, state, users = folder / "goals.toml", folder / "state", folder / "users.parquet"
    scenario = load_scenario(HERE / "market.toml")
    visitors = Visitors(scenario, seed, origin=(time.time() // DAY - scenario.days) * DAY)
    Tables(visitors).users().write_parquet(users)
    (folder / "serve.toml").write_text(SERVING)
    with server(folder) as client:
        (state / names.SIMULATED).touch()
        print("1. An ordinary day, and a plan from its log\n")
        trade(visitors, client, state, 1)
        plan = trimtab.explore(goals, folder / "plan", gain=GAIN, share=SHARE, deploy=True)
        print(plan_summary(plan, folder / "plan"))

        days = min(plan.days or math.inf, MOST_DAYS)
        print(f"\n2. {days} days of exploration, and what is learned from them\n")
        trade(visitors, client, state, days)
        run = trimtab.personalize(goals, folder / "run", seed=seed)
        print(personalization_summary(run))
        if not run.personalised:
            return

        print("\n3. Personalised against fixed weights, for half of the users each\n")
        trimtab.rollback(state)  # ends the exploration
        trimtab.deploy(run.policy.fixed, state)
        trimtab.deploy(folder / "run/policy", state, arm="personalised", share=0.5)
        trade(visitors, client, state, 3)
    print(experiment_summary(trimtab.experiment(folder / "test.toml", folder / "readout")))
    gap = weight_gap(run.policy, state, users, "personalised")
    print(f"\n4. Served and offline weights differ by at most {gap:.1e}.")
    if not gap <= TOLERANCE:
        raise SystemExit(f"That is more than {TOLERANCE}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("personalize-example"))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.out.exists():
        parser.error(f"{options.out} exists already; name a new folder with --out")
    main(options.out.absolute(), options.seed)
