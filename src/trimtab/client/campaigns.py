"""Quoting, booking and watching campaigns."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib import parse

from trimtab.client.calls import Caller
from trimtab.engine.inspection.messages import Preview
from trimtab.serving.messages import (
    PreviewRequest,
)

if TYPE_CHECKING:
    from trimtab.engine.campaigns.messages import Confirmation, Deleted, Status
    from trimtab.traffic.campaign import Campaign
    from trimtab.traffic.history import Record
    from trimtab.traffic.quoting.result import Quote

    _Terms = Campaign | Mapping[str, Any]


class CampaignCalls(Caller):
    def book(
        self,
        name: str,
        campaign: "_Terms",
        *,
        force: bool = False,
        quote: bool = True,
        if_version: str | None = None,
    ) -> "Confirmation":
        """With `if_version`, it is refused unless that is still its `version`; "" is for a new one.

        The other options are those of `trimtab campaign book`.
        """
        from trimtab.engine.campaigns.messages import Confirmation

        query = parse.urlencode({"force": int(force), "no_quote": int(not quote)})
        return self._operate(
            f"{_campaign(name)}?{query}", campaign, Confirmation, "PUT", if_version
        )

    def quote(self, name: str, campaign: "_Terms") -> "Quote":
        from trimtab.traffic.quoting.result import Quote

        return self._operate(f"{_campaign(name)}/quote", campaign, Quote)

    def campaign(self, name: str) -> "Status":
        from trimtab.engine.campaigns.messages import Status

        return self._operate(_campaign(name), None, Status)

    def campaigns(self) -> "list[Status]":
        from trimtab.engine.campaigns.messages import Status

        return self._operate("/v1/campaigns", None, list[Status])

    def campaign_history(self, name: str) -> "list[Record]":
        from trimtab.traffic.history import Record

        return self._operate(f"{_campaign(name)}/history", None, list[Record])

    def preview(self, items: str) -> Preview:
        """The items that a campaign's condition selects."""
        return self._operate("/v1/preview", PreviewRequest(items), Preview)

    def delete_campaign(self, name: str, *, if_version: str | None = None) -> "Deleted":
        from trimtab.engine.campaigns.messages import Deleted

        return self._operate(_campaign(name), None, Deleted, "DELETE", if_version)


def _campaign(name: str) -> str:
    return f"/v1/campaigns/{parse.quote(name, safe='')}"
