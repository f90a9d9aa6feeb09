"""Logging in and out."""

from trimtab.engine.audit import LONGEST_NAME
from trimtab.errors import FieldError
from trimtab.serving.console.rendering import redirect
from trimtab.serving.console.sessions import cookie
from trimtab.serving.console.visits import LOGIN, Visit, action, own_page, page
from trimtab.serving.routes import Response


def show(visit: Visit) -> Response:
    if visit.session:
        return redirect(own_page(visit.form.text("next")))
    return visit.render("login.html")


def log_in(visit: Visit) -> Response:
    form, caller = visit.form, visit.call.caller
    assert caller
    with form.checking():
        if len(name := form.text("name", required=True)) > LONGEST_NAME:
            raise FieldError("name", f"use {LONGEST_NAME} characters at most")
        token = form.text("token", required=True)
        if (secret := visit.sessions.log_in(name, token, caller.address)) is None:
            raise FieldError("token", "that is not this server's token")
        return redirect(own_page(form.text("next")), cookie(visit.call, secret))
    visit.session = None
    return visit.render("login.html")


def log_out(visit: Visit) -> Response:
    assert visit.session
    visit.sessions.log_out(visit.session)
    return redirect(LOGIN, cookie(visit.call, ""))


PAGES = (
    page(LOGIN, show, public=True),
    action(LOGIN, log_in, public=True),
    action("/console/logout", log_out, changes_nothing=True),
)
