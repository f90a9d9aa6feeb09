"""From Online Retail's raw file to a server: python examples/online_retail/run.py FOLDER"""

import argparse
import glob
import sys
from pathlib import Path

import trimtab
from trimtab.reports.building import build_summary

HERE = Path(__file__).parent


def run(folder: Path, out: Path):
    events = f"{glob.escape(str(folder.resolve()))}/*.csv*"
    return trimtab.build(HERE / "shop.toml", out, events=events)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of online_retail.csv(.gz)")
    parser.add_argument("--out", type=Path, default=Path("runs/online_retail"))
    parser.add_argument("--serve", type=int, metavar="PORT", help="then serve it on this port")
    arguments = parser.parse_args()
    try:
        print(build_summary(run(arguments.folder, arguments.out)))
        print(f"\nReport: {arguments.out / 'report.html'}", flush=True)
        if arguments.serve is None:
            print(f"Next: trimtab serve {arguments.out}")
        else:
            trimtab.serve(arguments.out, state=arguments.out / "state", port=arguments.serve)
    except trimtab.InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
