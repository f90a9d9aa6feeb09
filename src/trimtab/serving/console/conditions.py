"""A campaign's items as the form asks for them: by attribute, by ID, or as a formula."""

import re
from contextlib import suppress
from functools import reduce

from trimtab.data import names
from trimtab.errors import FieldError
from trimtab.formula import Call, Column, Formula, Number, String, call, parse
from trimtab.serving.console.forms import Form

ROWS = (1, 2, 3)
TESTS = {
    "==": "is",
    "!=": "is not",
    "in": "is one of",
    ">=": "is at least",
    "<=": "is at most",
    "has": "has the tag",
}
FIELDS = {"attributes": "attribute1", "ids": "ids", "formula": "formula"}
"""By way of choosing, where a mistake in the items is shown."""
MOST_IDS = 5_000


def read_items(form: Form) -> str:
    if (way := form.text("way")) == "formula":
        return form.text("formula", required=True)
    if way == "ids":
        ids = dict.fromkeys(listed(form.text("ids", required=True)))
        if not 0 < len(ids) <= MOST_IDS:
            raise FieldError("ids", f"list from 1 to {MOST_IDS:,} items")
        return str(call("in", Column(names.ITEM), *ids))
    if not (tests := [test for row in ROWS if (test := _row(form, row))]):
        raise FieldError("attribute1", "choose an attribute that picks out the items")
    return str(reduce(lambda a, b: call("and", a, b), tests))


def item_fields(items: str) -> dict[str, str]:
    """The simplest way of choosing that gives the same formula back."""
    formula = parse(items)
    tests = _joined(formula)
    by_attribute = {"way": "attributes"}
    for row, test in zip(ROWS, tests, strict=False):
        if isinstance(test, Call) and test.name in TESTS and isinstance(test.args[0], Column):
            value = ", ".join(
                own.value if isinstance(own, String) else str(own) for own in test.args[1:]
            )
            parts = {"attribute": test.args[0].name, "test": test.name, "value": value}
            by_attribute |= {f"{part}{row}": text for part, text in parts.items()}
    by_id = {"way": "ids", "ids": by_attribute.get("value1", "").replace(", ", "\n")}
    for fields in (by_id, by_attribute):
        with suppress(FieldError):
            if parse(read_items(Form.of(fields))) == formula:
                return fields | {"formula": items}
    return {"way": "formula", "formula": items}


def items_in_words(items: str) -> str:
    fields = item_fields(items)
    if fields["way"] == "ids":
        ids = fields["ids"].splitlines()
        return f"{len(ids):,} listed items" if ids[3:] else f"the items {', '.join(ids)}"
    tests = [
        f"{fields[f'attribute{row}']} {TESTS[fields[f'test{row}']]} {fields[f'value{row}']}"
        for row in ROWS
        if f"test{row}" in fields
    ]
    return f"items where {' and '.join(tests) or items}"


def _row(form: Form, row: int) -> Formula | None:
    attribute, test, value = (f"{part}{row}" for part in ("attribute", "test", "value"))
    if not (form.text(attribute) or form.text(value)):
        return None
    column, text = Column(form.text(attribute, required=True)), form.text(value, required=True)
    if (name := form.text(test)) not in TESTS:
        raise FieldError(test, "choose a comparison")
    if name in (">=", "<="):
        is_date = re.fullmatch(r"\d{4}-\d\d-\d\d", text)
        return call(name, column, text if is_date else form.number(value))
    if not (values := listed(text) if name == "in" else [text]):
        raise FieldError(value, "fill this in")
    # The column's values need not all be numbers, unless they are those of a flag.
    is_flag = name in ("==", "!=") and text in ("0", "1") and re.match(r"(is|has)_", column.name)
    return call(name, column, *([Number(float(text))] if is_flag else values))


def listed(text: str) -> list[str]:
    return [part.strip() for part in re.split(r"[,\t\r\n]", text) if part.strip()]


def _joined(formula: Formula) -> list[Formula]:
    if isinstance(formula, Call) and formula.name == "and":
        return [*_joined(formula.args[0]), formula.args[1]]
    return [formula]
