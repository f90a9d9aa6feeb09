"""What was typed into a form, and what is wrong with it."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.parser import BytesParser
from email.policy import HTTP
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self, cast
from urllib.parse import parse_qs

from trimtab.errors import FieldError, InputError
from trimtab.serving.routes import BODY, Refusal

_MOST_FIELDS = 2_000
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([, \u00a0\u202f']\d{3})+(\.\d*)?")


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes


@dataclass
class Form:
    values: dict[str, list[str]] = field(default_factory=dict)
    uploads: dict[str, Upload] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    """By field. One that is not on the page is still listed at its top."""

    @classmethod
    def of(cls, values: Mapping[str, str | Iterable[str]]) -> Self:
        return cls({n: [v] if isinstance(v, str) else list(v) for n, v in values.items()})

    @classmethod
    def from_query(cls, query: str) -> Self:
        try:
            return cls(parse_qs(query, keep_blank_values=True, max_num_fields=_MOST_FIELDS))
        except ValueError:
            raise _too_many() from None

    @classmethod
    def from_body(cls, body: bytes, content_type: str) -> Self:
        if not content_type.lower().startswith("multipart/form-data"):
            return cls.from_query(body.decode(errors="replace"))
        if body.lower().count(b"content-disposition:") > _MOST_FIELDS:
            raise _too_many()
        whole = f"Content-Type: {content_type}\r\n\r\n".encode() + body
        form = cls()
        for part in BytesParser(policy=HTTP).parsebytes(whole).iter_parts():
            name = str(part.get_param("name", header="content-disposition"))
            content = cast(bytes | None, part.get_payload(decode=True)) or b""
            if file := part.get_filename():
                form.uploads[name] = Upload(file, content)
            else:
                form.values.setdefault(name, []).append(content.decode(errors="replace"))
        return form

    def typed(self, name: str, default: str = "") -> str:
        return self.values.get(name, [default])[-1]

    def text(self, name: str, *, required: bool = False) -> str:
        if not (text := self.typed(name).strip()) and required:
            raise FieldError(name, "fill this in")
        return text

    def all(self, name: str) -> list[str]:
        """Of ticked boxes that share a name."""
        return self.values.get(name, [])

    def lines(self, name: str) -> list[str]:
        return [line.strip() for line in self.typed(name).splitlines() if line.strip()]

    def number(self, name: str, low: float = -1e15, high: float = 1e15) -> float:
        """Thousands may be grouped, as in 50,000."""
        text = self.text(name, required=True).removesuffix("%").strip()
        try:
            value = float(re.sub(r"[^-+\d.]", "", text) if _GROUPED.fullmatch(text) else text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise FieldError(name, "write a number, such as 50000 or 2.5")
        if not low <= value <= high:
            bound = f"at least {low:,.15g}" if value < low else f"at most {high:,.15g}"
            raise FieldError(name, f"it must be {bound}")
        return value

    def whole(self, name: str, low: float = -1e15, high: float = 1e15) -> int:
        if not (value := self.number(name, low, high)).is_integer():
            raise FieldError(name, "write a whole number")
        return int(value)

    @contextmanager
    def uploaded(self, name: str) -> Iterator[Path]:
        """The field's file, for `data/` to read. Bad input in the block is that field's."""
        if (upload := self.uploads.get(name)) is None:
            raise FieldError(name, "choose a file")
        with TemporaryDirectory(prefix="trimtab-") as folder:
            path = Path(folder, re.sub(r"[^\w.-]|^\.", "_", upload.name[-60:]))
            path.write_bytes(upload.content)
            try:
                yield path
            except InputError as error:
                problem = error.problem if isinstance(error, FieldError) else str(error)
                raise FieldError(name, problem.replace(f"{folder}/", "")) from None

    @contextmanager
    def checking(self, name: str | None = None) -> Iterator[None]:
        """Bad input ends the block, and is noted against this field or the one that it names."""
        try:
            yield
        except FieldError as error:
            self.errors.setdefault(name or error.field, sentence(error.problem))
        except InputError as error:
            self.errors.setdefault(name or BODY, sentence(str(error)))


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}{'' if text.endswith(('.', '?', '…')) else '.'}"


def _too_many() -> Refusal:
    return Refusal(413, None, f"a form may have {_MOST_FIELDS:,} fields at most")
