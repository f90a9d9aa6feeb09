"""What every call shares: connections, tokens, time limits and JSON."""

from collections.abc import Mapping
from typing import Any, Self, TypeVar
from urllib import parse

import msgspec

from trimtab.errors import InputError
from trimtab.serving.connections import Connections, ServerError
from trimtab.serving.messages import ACTOR_HEADER

_OPERATOR_SECONDS = 600.0
Reply = TypeVar("Reply")


class Caller:
    def __init__(
        self,
        url: str,
        token: str | None = None,
        timeout: float = 5.0,
        *,
        retries: int = 2,
        fallback: int | None = None,
        admin_token: str | None = None,
        actor: str | None = None,
    ) -> None:
        if not timeout > 0:
            raise InputError("timeout: expected seconds, above zero")
        if fallback is not None and (type(fallback) is not int or fallback < 1):
            raise InputError("fallback: expected the number of items on a page, such as 10")
        self._connections = Connections(url)
        self._token, self._admin_token = _checked(token), _checked(admin_token or token)
        self._timeout, self._retries, self._fallback = timeout, retries, fallback
        self._signature = {ACTOR_HEADER: parse.quote(actor)} if actor else {}

    def close(self) -> None:
        self._connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _call(self, path: str, message: object, reply: type[Reply]) -> Reply:
        body = None if message is None else encode(message)
        request = "POST" if body else "GET", path, body
        content = self._connections.call(*request, self._token, self._timeout, self._retries)
        return _decode(content, reply)

    def _operate(
        self,
        path: str,
        message: object,
        reply: type[Reply],
        method: str = "",
        if_version: str | None = None,
    ) -> Reply:
        """Never repeated: a second rollback would go further back."""
        body = None if message is None else encode(message)
        timeout = max(self._timeout, _OPERATOR_SECONDS)
        request = method or ("POST" if body else "GET"), path, body
        headers = dict(self._signature)
        if if_version is not None:
            headers |= {"If-Match": f'"{if_version}"'} if if_version else {"If-None-Match": "*"}
        content = self._connections.call(*request, self._admin_token, timeout, None, headers)
        return _decode(content, reply)


def query_of(**options: object) -> str:
    return parse.urlencode({name: value for name, value in options.items() if value is not None})


def _checked(token: str | None) -> str | None:
    """http.client would quote a bad token in its error."""
    if token and not ((token := token.strip()).isascii() and token.isprintable()):
        raise InputError("token: expected printable ASCII")
    return token


def _plain(value: Any) -> Any:
    """Frames, arrays and their scalars, known by their methods so that nothing is imported."""
    if hasattr(value, "to_pydict"):
        return value.to_pydict()
    if hasattr(value, "columns"):
        return {name: value[name] for name in value.columns}
    if isinstance(value, Mapping):
        return dict(value)
    for method in ("tolist", "to_list", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise InputError(f"a value of type {type(value).__name__} cannot be sent as JSON")


encode = msgspec.json.Encoder(enc_hook=_plain).encode


def _decode(content: bytes, reply: type[Reply]) -> Reply:
    try:
        return msgspec.json.decode(content, type=reply)
    except (ValueError, msgspec.DecodeError) as error:
        raise ServerError(f"the reply is not Trimtab's: {error}", 200) from None
