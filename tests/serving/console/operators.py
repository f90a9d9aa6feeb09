"""The console over plain HTTP: a cookie, and forms filled in as a browser would."""

import re
from html.parser import HTMLParser
from urllib.parse import urlencode

from tests.serving.support import send

TOKENS = {"TRIMTAB_ADMIN_TOKEN": "admin", "TRIMTAB_READ_TOKEN": "read"}
ODD = '=1+1 <b id="odd">&'


class Page(HTMLParser):
    def __init__(self, reply):
        super().__init__()
        self.status, self.headers, self.source = reply.status, reply.headers, reply.content.decode()
        self.forms, self.elements, self._words = [], [], []
        self._fields, self._open = {}, None
        self.feed(self.source)
        self.text = re.sub(r"\s+", " ", "".join(self._words))

    @property
    def wrong(self):
        """The names of the fields that are marked."""
        return [own["name"] for _, own in self.elements if "aria-invalid" in own]

    def form(self, action, **having):
        forms = (fields for path, fields in self.forms if path.endswith(action))
        return next(fields for fields in forms if having.items() <= fields.items())

    def handle_starttag(self, tag, attributes):
        own = dict(attributes)
        self.elements.append((tag, own))
        if tag == "form":
            self._fields = {}
            self.forms.append((own.get("action", ""), self._fields))
        elif tag == "input" and (own["type"] not in ("checkbox", "radio") or "checked" in own):
            self._fields[own["name"]] = own.get("value", "")
        elif tag in ("select", "textarea"):
            self._open = tag, own["name"]
        elif tag == "option" and self._open and "value" in own:
            name, value = self._open[1], own["value"]
            self._fields[name] = value if "selected" in own else self._fields.get(name, value)

    def handle_data(self, data):
        self._words.append(data)
        if self._open and data.strip():
            self._fields.setdefault(self._open[1], data)

    def handle_endtag(self, tag):
        if self._open and tag == self._open[0]:
            self._fields.setdefault(self._open[1], "")
            self._open = None


class Operator:
    """Each request is on a new connection, so either worker may get it."""

    def __init__(self, server):
        self._server, self.cookie = server, ""

    def logged_in(self, name, token):
        assert self.post("/console/login", {"name": name, "token": token}).status == 200
        return self

    def send(self, path, body=None, **headers):
        reply = send(self._server, path, body, Cookie=self.cookie, **headers)
        self.cookie = reply.headers.get("set-cookie", self.cookie).partition(";")[0]
        return reply

    def get(self, path):
        return self._followed(self.send(path))

    def post(self, path, fields, **headers):
        return self._followed(self.send(path, urlencode(fields).encode(), **headers))

    def upload(self, path, fields, name, file, content):
        parts = [(f'name="{n}"', value.encode()) for n, value in fields.items() if n != name]
        parts.append((f'name="{name}"; filename="{file}"', content))
        head = b"--cut\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n"
        body = b"".join(head % (about.encode(), value) for about, value in parts) + b"--cut--\r\n"
        kind = {"Content-Type": "multipart/form-data; boundary=cut"}
        return self._followed(self.send(path, body, **kind))

    def _followed(self, reply):
        return self.get(reply.headers["location"]) if reply.status == 303 else Page(reply)
