"""A policy as one SELECT in DuckDB's dialect, with the pages that `Policy.rank` gives."""

from dataclasses import replace

from trimtab.data import names
from trimtab.data.hashing import MULTIPLIER, START, Purpose, salt
from trimtab.errors import InputError
from trimtab.formula import Formula, Number, SqlWriter, product
from trimtab.formula.syntax import BINDING
from trimtab.ranking.page import Page
from trimtab.ranking.policy import Policy, ShiftLimit, without_logged_exposure
from trimtab.ranking.query_inputs import Inputs, step
from trimtab.terminal import printable

_HEADING = "-- A Trimtab policy. The formula is in `scored`; the rest prepares and orders rows.\n"
_MIX = f"lambda h, c: xor(xor(h, h >> 32), c) * {MULTIPLIER} % {2**64}"


def as_sql(policy: Policy, table: str, score_only: bool = False) -> str:
    heading = _HEADING
    if policy.networks:
        raise InputError("SQL cannot run this policy's network. Export --to json, which holds it.")
    if beyond := _rules_beyond_sql(policy):
        if not score_only:
            raise InputError(
                f"SQL cannot express these page rules, so its pages would differ: {beyond}. "
                "Export with --score-only to leave them out, or --to json to carry them."
            )
        heading += f"-- These pages are NOT the policy's. They leave out its rules: {beyond}.\n"
        policy = _filters_only(policy)
    inputs = Inputs(policy)
    writer = SqlWriter(inputs.number, inputs.text)
    scored = _scored(policy, writer)
    steps = [*inputs.steps(table), _hashed(policy), scored]
    slots, limit = policy.page.slots, policy.shift_limit
    pages = _limited(slots, limit) if limit else _top(slots)
    opening = "WITH RECURSIVE" if limit else "WITH"
    body = ",\n\n".join(steps)
    return f"{heading}{opening}\n{body}{pages}\nORDER BY request_id, position;\n"


def _rules_beyond_sql(policy: Policy) -> str:
    rules = [f"'{printable(rule.name)}'" for rule in policy.page.ordering_rules]
    return ", ".join([*rules, *(["attachments"] if policy.page.attachments else [])])


def _filters_only(policy: Policy) -> Policy:
    page = policy.page
    eligible = None if page.placeable is None else str(page.placeable)
    return replace(policy, page=Page(page.slots, eligible=eligible))


def _scored(policy: Policy, writer: SqlWriter) -> str:
    score = "(\n" + _indented(_score(policy, writer), 6) + "\n    ) AS score"
    selected = [f"{names.REQUEST}, {names.ITEM}, tie", score]
    if limit := policy.shift_limit:
        selected.append(f"{writer.number(without_logged_exposure(limit.baseline))} AS baseline")
    source = "hashed"
    if policy.eligible:
        source += f"\n  WHERE {writer.condition(without_logged_exposure(policy.eligible))}"
    return step("The score, a term a line. Higher is better.", "scored", selected, source)


def _score(policy: Policy, writer: SqlWriter) -> str:
    sums = [_sum(policy, index, writer) for index in range(len(policy.variants))]
    if len(sums) == 1:
        return sums[0]
    tests = [f"WHEN draw < {writer.number(Number(float(t)))} THEN" for t in policy.thresholds]
    cases = [
        f"  {test}  -- {variant.share:.1%} of requests\n{_indented(score, 4)}"
        for test, variant, score in zip([*tests, "ELSE"], policy.variants, sums, strict=True)
    ]
    return "\n".join(["CASE", *cases, "END"])


def _sum(policy: Policy, variant: int, writer: SqlWriter) -> str:
    """Grouped as `Policy.rank` groups it, so that scores, and with them ties, agree to the bit."""
    lines: list[str] = []
    for name, term in policy.terms.items():
        weight: Formula = policy.variants[variant].weights[name]
        sign = "+" if lines else " "
        if lines and isinstance(weight, Number) and weight.value < 0:
            sign, weight = "-", Number(-weight.value)
        contribution = without_logged_exposure(product([weight, term]))
        sql = writer.number(contribution, BINDING["*"] if lines else 0).replace("\n", "\n  ")
        comment = printable(name)
        lines.append(f"{sign} {sql}  -- {comment}")
    return "\n".join(lines)


def _indented(sql: str, spaces: int) -> str:
    return " " * spaces + sql.replace("\n", "\n" + " " * spaces)


def _hashed(policy: Policy) -> str:
    """The twin of `data.hashing`."""

    def combined(first: str, second: str | int) -> str:
        return f"list_reduce([{first}, {second}, 0, 0], {_MIX})"

    def key(column: str) -> str:
        letters = f"list_transform(string_split({column}, ''), lambda c: unicode(c)::HUGEINT)"
        return f"list_reduce({letters},\n      {_MIX}, {START}::HUGEINT)"

    selected = [
        "*",
        f"{key(names.REQUEST)} AS request_key",
        f"{key(names.ITEM)} AS item_key",
        f"{combined('request_key', salt(policy.seed, Purpose.TIES))} AS tie_key",
        f"{combined('tie_key', 'item_key')} AS tie",
    ]
    comment = "Hashes of the IDs. `tie` orders equal scores"
    if policy.variants[1:]:
        mixture = combined("request_key", salt(policy.seed, Purpose.MIXTURE))
        selected.append(f"({mixture} >> 11)\n      / {2**53}e0 AS draw")
        comment += ", and `draw`, in [0, 1), picks a request's weights"
    return step(f"{comment}.", "hashed", selected, "inputs")


def _top(slots: int) -> str:
    return f"""

SELECT
  request_id,
  item_id,
  ROW_NUMBER() OVER (PARTITION BY request_id ORDER BY score DESC, tie) AS position,
  score
FROM scored
QUALIFY position <= {slots}"""


def _limited(slots: int, limit: ShiftLimit) -> str:
    """Slot by slot: an item at its last allowed slot, else the best one that may rise this far."""
    return f""",

-- No item moves more than {limit.most} places from where `baseline` ranks it.
ranked AS (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY request_id ORDER BY baseline DESC, tie) AS place
  FROM scored
),
page(request_id, places) AS (
  SELECT DISTINCT request_id, []::BIGINT[] FROM ranked
  UNION ALL
  SELECT request_id, list_append(
    places, first(place ORDER BY place + {limit.most} <= len(places) + 1 DESC, score DESC, place)
  )
  FROM page JOIN ranked USING (request_id)
  WHERE len(places) < {slots}
    AND place <= len(places) + 1 + {limit.most}
    AND NOT list_contains(places, place)
  GROUP BY request_id, places
)
SELECT request_id, item_id, len(places) AS position, score
FROM page JOIN ranked USING (request_id)
WHERE place = places[-1]"""
