import json
import os
import signal
import subprocess
import sys
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace

import trimtab
from benchmarks.servers import process_group
from tests.serving.console.operators import Operator
from tests.serving.support import eventually

SMALL = """
from trimtab.cli import main
from trimtab.showroom import opening, shop

shop.SCENARIO.update(periods_per_day=24, users={"count": 6})
opening._DAY_SECONDS = 1
main()
"""


def test_the_demo_runs_on_and_leaves_nothing_behind():
    command = [sys.executable, "-c", SMALL, "demo", "--console", "--days", 1, "--json"]
    with process_group(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as demo:
        lines = takewhile(lambda line: line != "}\n", demo.stdout)
        opened = SimpleNamespace(**json.loads("".join(lines) + "}"))
        page = Operator(opened).logged_in("Visitor", opened.admin_token).get("/console")
        assert "simulated" in page.text
        assert "Weekly offers" in page.text
        with trimtab.Client(opened.url, timeout=120, admin_token=opened.admin_token) as client:
            before = client.programme()
            assert sum(before.stages.values())
            eventually(lambda: client.programme().time > before.time)
        os.killpg(demo.pid, signal.SIGINT)
        assert (demo.wait(120), demo.stderr.read()) == (0, "")
    assert not Path(opened.state).exists()
