"""Fill a template from `templates/`. Every value is escaped unless it is `Markup`."""

import math
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from trimtab import figures
from trimtab.terminal import printable


def render(template: str, **values: object) -> str:
    """Templates extend `base.html` and import their macros from `parts.html`.

    `number`, `count`, `percent`, `change` and `interval` are filters, and functions too:
    `bounds | interval(number)`. `value is finite` tests a figure.
    """
    return report_environment().get_template(template).render(values)


@cache
def report_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("trimtab.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in ("number", "count", "percent", "change", "interval"):
        environment.filters[name] = environment.globals[name] = getattr(figures, name)
    environment.tests["finite"] = math.isfinite
    return environment


def _shown(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return printable(str(value)) if is_text else value
