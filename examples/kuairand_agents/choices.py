"""Learn a user model from KuaiRand's raw log: python examples/kuairand_agents/choices.py FOLDER"""

import argparse
import glob
import sys
from pathlib import Path

import trimtab


def run(folder: Path, out: Path):
    """The fidelity report on held-out users."""
    events = f"{glob.escape(str(folder.resolve()))}/log_standard_*_pure.csv*"
    trained = trimtab.agent.train(Path(__file__).with_suffix(".toml"), out, events=events)
    return trained.agents["user_model"].figures["fidelity"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="KuaiRand-Pure's data folder")
    parser.add_argument("--out", type=Path, default=Path("runs/kuairand_choices"))
    arguments = parser.parse_args()
    try:
        report = run(arguments.folder, arguments.out)
    except trimtab.InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    tables = {f"{title}: simulated, observed": rows for title, rows in report["checks"].items()}
    tables[f"Predictions: ours, a {report['rival']} model's"] = report["predictions"]
    for title, rows in tables.items():
        print(f"{title}, and the 95% interval of the difference")
        for row in rows:
            print("  {name:45} {ours:.3f} {other:.3f} ({low:+.3f} to {high:+.3f})".format(**row))
