"""The messages that only HTTP has. The client imports this, so it stays light."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from trimtab.engine.messages import Health, Id

MAX_BODY_BYTES = 32 * 2**20
ACTOR_HEADER = "Trimtab-Actor"


class Problem(Struct):
    """Why a request was refused."""

    error: str
    field: Annotated[
        str | None,
        Meta(description="What is at fault: candidates.pctr[3], body, a header. Null in a 5xx."),
    ]


class HealthReply(Health):
    """The health of all workers together."""

    status: Literal["ok", "degraded"]
    workers: Annotated[int, Meta(description="How many are warmed up.")]


class DeployRequest(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A policy, and where to put it."""

    policy: Annotated[dict[str, Any], Meta(description="The content of policy.json.")]
    scene: str | None = None
    arm: str | None = None
    share: Annotated[float, Meta(ge=0, le=1)] | None = None
    shadow: bool = False
    force: bool = False


class RollbackRequest(Struct, forbid_unknown_fields=True, omit_defaults=True):
    to: Annotated[int, Meta(ge=1, le=2**53)] | None = None


class EraseRequest(Struct, forbid_unknown_fields=True):
    user_id: Id


class EndRequest(Struct, forbid_unknown_fields=True, omit_defaults=True):
    keep: Annotated[str | None, Meta(description="The arm whose policy everyone gets.")] = None


class UndoRequest(Struct, forbid_unknown_fields=True):
    number: Annotated[int, Meta(ge=1, le=2**53)]


class PreviewRequest(Struct, forbid_unknown_fields=True):
    items: Annotated[str, Meta(description="A condition, as in a campaign.")]


class ExplainRequest(Struct, forbid_unknown_fields=True, omit_defaults=True):
    request_id: Id
    item_id: Annotated[Id | None, Meta(description="A candidate to add, if it is not shown.")] = (
        None
    )
