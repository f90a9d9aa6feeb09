"""A route says once what it takes and gives. Dispatch, checks and OpenAPI all read that."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs

from trimtab.errors import Conflict, FieldError, InputError, NotFound, Stale, Unavailable

if TYPE_CHECKING:
    from trimtab.serving.service import Service

JSON = "application/json"
BODY = "body"
Headers = list[tuple[str, str]]
RETRY_SOON = [("retry-after", "1")]
_STATUSES = ((NotFound, 404), (Stale, 412), (Conflict, 409))
_log = logging.getLogger(__name__)


class Access(Enum):
    PUBLIC = "public"
    API = "api"
    ADMIN = "admin"
    """The read-only token is enough if the route changes nothing."""
    CONSOLE = "console"
    """A page. It looks for a login itself, and OpenAPI leaves it out."""


class Refusal(Exception):
    """Ends a request with this status."""

    def __init__(
        self, status: int, field: str | None, problem: str, headers: Headers | None = None
    ) -> None:
        super().__init__(f"{field}: {problem}" if field else problem)
        self.status, self.field, self.headers = status, field, headers or []

    @staticmethod
    def of(error: Exception, path: str) -> "Refusal":
        if isinstance(error, Refusal):
            return error
        if isinstance(error, InputError):
            field = error.field if isinstance(error, FieldError) else BODY
            status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 422)
            return Refusal(status, field, str(error).removeprefix(f"{field}: "))
        if isinstance(error, Unavailable):
            return Refusal(503, None, str(error), RETRY_SOON)
        _log.error("%s failed", path, exc_info=error)
        return Refusal(500, None, "an unexpected error; the server's log has the details")


@dataclass(frozen=True)
class Response:
    """From a route that sets its own status and headers."""

    status: int
    headers: Headers
    content: bytes = b""


@dataclass(frozen=True)
class Caller:
    """Who is behind a request to an operator's route or a page."""

    address: str
    headers: Mapping[str, str]
    """By lowercase name."""


@dataclass(slots=True)
class Call:
    """One request, as its handler sees it."""

    started: float
    query: str
    parameters: Mapping[str, str] | None = None
    """The `{names}` of the route's path."""
    body: Any = None
    scene: str = ""
    policy: str = ""
    """With `scene`, set by the handler as labels for the metrics."""
    caller: Caller | None = None
    etag: str = ""
    """Set by the handler."""

    @property
    def name(self) -> str:
        """The `{name}` of the path."""
        return (self.parameters or {})["name"]

    def header(self, name: str) -> str | None:
        """Only on an operator's route or a page."""
        return self.caller.headers.get(name.lower()) if self.caller else None

    def count(self, name: str, default: int, most: int = 2**53) -> int:
        text = self.option(name) or str(default)
        if not (re.fullmatch(r"[0-9]{1,16}", text) and 1 <= int(text) <= most):
            raise FieldError(name, f"expected a whole number from 1 to {most:,}")
        return int(text)

    def option(self, name: str) -> str | None:
        return parse_qs(self.query).get(name, [None])[-1]

    def flag(self, name: str) -> bool:
        value = parse_qs(self.query, keep_blank_values=True).get(name, ["false"])[-1].lower()
        if value not in ("true", "false", "1", "0"):
            raise FieldError(name, "expected true or false")
        return value in ("true", "1")


@dataclass(frozen=True, eq=False)
class Route:
    method: str
    path: str
    handle: Callable[["Service", Call], Any]
    """Returns a `reply`. Its name and docstring describe the route in OpenAPI."""
    access: Access
    reply: Any
    body: Any = None
    example: Any = None
    flags: Mapping[str, str] = field(default_factory=dict)
    """True-or-false query parameters, with what each does."""
    threads: int = 0
    """A handler that waits, as for the disk, needs threads. With none it holds up ranking."""
    media_type: str = JSON
    """For any other, the handler returns bytes or a `Response`."""
    options: Mapping[str, str] = field(default_factory=dict)
    """Query parameters that are text."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """Those of the request that the handler reads."""
    refusals: tuple[int, ...] = ()
    """Statuses that do not follow from the rest."""
    changes_nothing: bool = False
    """As every GET is taken to."""
    body_limit: Callable[["Service", Call], int] | None = None
    """For a route that strangers can reach. It runs on the thread that ranks."""
    refused: Callable[[Refusal], Response] | None = None
    """To tell of a refusal otherwise than in JSON."""
    file_type: str | None = None
    """The media type of a body that an operator's route takes as bytes."""

    @property
    def parameters(self) -> list[str]:
        return re.findall(r"{(\w+)}", self.path)

    @property
    def only_reads(self) -> bool:
        return self.changes_nothing or self.method == "GET"


class Router:
    def __init__(self, routes: Iterable[Route]) -> None:
        self._by_path: dict[str, dict[str, Route]] = {}
        for route in routes:
            for method in ("GET", "HEAD") if route.method == "GET" else (route.method,):
                self._by_path.setdefault(route.path, {})[method] = route
        self._patterns = [(_pattern(path), methods) for path, methods in self._by_path.items()]

    def find(self, method: str, path: str) -> tuple[Route, dict[str, str] | None]:
        """The route, and the parameters in its path."""
        methods, parameters = self._by_path.get(path), None
        if methods is None or "{" in path:
            methods, parameters = self._match(path)
        if method not in methods:
            allowed = ", ".join(methods)
            raise Refusal(405, "method", f"this route takes {allowed}", [("allow", allowed)])
        return methods[method], parameters

    def _match(self, path: str) -> tuple[dict[str, Route], dict[str, str]]:
        for pattern, methods in self._patterns:
            if found := pattern.fullmatch(path):
                return methods, found.groupdict()
        known = ", ".join(path for path in self._by_path if not path.startswith("/console/"))
        raise Refusal(404, "path", f"no such route. Available: {known}.")


def _pattern(path: str) -> re.Pattern[str]:
    """A `{name}` is one step of the path, and a final `*` is any rest."""
    steps = re.sub(r"\\{(\w+)\\}", r"(?P<\1>[^/]+)", re.escape(path))
    return re.compile(steps.replace(r"\*", ".*"), re.DOTALL)
