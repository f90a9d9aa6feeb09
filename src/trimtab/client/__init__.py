"""A client for `trimtab serve`. Ranking and sending events import neither NumPy nor Polars."""

from trimtab.client.campaigns import CampaignCalls
from trimtab.client.operations import OperatorCalls
from trimtab.client.programme import ProgrammeCalls
from trimtab.client.ranking import FALLBACK, RankingCalls
from trimtab.serving.connections import RequestError, ServerError

__all__ = ["FALLBACK", "Client", "RequestError", "ServerError"]


class Client(RankingCalls, CampaignCalls, ProgrammeCalls, OperatorCalls):
    """Share one among threads. It raises `RequestError` or `ServerError`.

    `timeout` is the seconds that a call may take, with its `retries`. With `fallback`, a number of
    slots, `rank` returns the first candidates instead of raising `ServerError`. Operator calls
    send `admin_token`, or else `token`. The audit trail has their changes under the name `actor`.
    """
