"""What `trimtab agent train` prints."""

from collections.abc import Mapping
from typing import Any

from trimtab.terminal import printable


def training_summary(result: Mapping[str, Any]) -> str:
    lines = [
        f"{result['episodes']:,} {result['evidence']} episodes of {result['steps']:,} steps, over "
        f"{result['items']:,} items. {result['held_out_episodes']:,} more are held out.",
        *result["notes"],
    ]
    for name, agent in result["agents"].items():
        lines += ["", f"{name}: {agent['export']}"]
        for stage, curve in agent["curves"].items():
            resumed = f", {curve['resumed']} from a checkpoint" if curve["resumed"] else ""
            epochs = len(curve["merits"])
            lines.append(f"  {stage}: kept epoch {curve['best'] + 1} of {epochs}{resumed}")
        if fidelity := agent["figures"].get("fidelity"):
            lines.append(f"  {fidelity['verdict']}.")
    return "\n".join(map(printable, lines))
