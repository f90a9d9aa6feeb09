"""A policy's network as it is stored: in a file beside the policy's, or written into a release."""

from hashlib import sha256
from pathlib import Path
from typing import Annotated, Self

from msgspec import Meta

from trimtab.data.config import Section
from trimtab.errors import InputError, located
from trimtab.formula import parse
from trimtab.ranking.network_inputs import Input, Inputs, Summary
from trimtab.ranking.networks import PolicyNetwork, Scope


class StoredInput(Section, frozen=True, omit_defaults=True):
    formula: str
    summary: Summary | None = None
    labels: list[str] | None = None


class StoredNetwork(Section, frozen=True, omit_defaults=True):
    file: Annotated[str, Meta(pattern=r"^network-[0-9a-f]{16}\.onnx$")]
    """Named by its content, so that writing a new policy never spoils the one in its place."""
    scope: Scope
    inputs: Annotated[list[StoredInput], Meta(min_length=1)]
    outputs: Annotated[dict[str, Annotated[float, Meta(ge=-1e300, le=1e300)]], Meta(min_length=1)]
    content: bytes = b""

    @classmethod
    def of(cls, network: PolicyNetwork) -> Self:
        inputs = [
            StoredInput(str(p.formula), p.summary, None if p.labels is None else list(p.labels))
            for p in network.inputs.parts
        ]
        outputs = {name: float(value) for name, value in network.outputs.items()}
        return cls(_name(network.content), network.scope, inputs, outputs, network.content)

    def loaded(self, folder: Path | None) -> PolicyNetwork:
        with located(self.file):
            try:
                content = self.content or ((folder / self.file).read_bytes() if folder else b"")
            except OSError as error:
                raise InputError(f"{error.strerror}. Copy the policy's whole folder.") from None
            if _name(content) != self.file:
                raise InputError("damaged" if content else "give the policy's folder, to read it")
            parts = tuple(
                Input(parse(p.formula), p.summary, None if p.labels is None else tuple(p.labels))
                for p in self.inputs
            )
        return PolicyNetwork(content, Inputs(parts), self.outputs, self.scope)


def _name(content: bytes) -> str:
    return f"network-{sha256(content).hexdigest()[:16]}.onnx"
