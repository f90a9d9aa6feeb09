"""The programme's items as operators see them: the last step's, under the latest directives."""

import polars as pl

from trimtab.data import names
from trimtab.engine.programme.directives import InForce
from trimtab.engine.programme.standings import Entry
from trimtab.errors import FieldError, suggestion
from trimtab.traffic.programme.flags import ENROLLED, PRIORITISED, REMOVED, SUSPENDED
from trimtab.traffic.programme.roster import STAGES

OUTSIDE, *LISTED = STAGES.to_list()
TIERS = ("A", "B")
SORTS = (
    "since",
    "merit",
    "impressions",
    "boosted",
    "clicks",
    "orders",
    "sales",
    "cost",
    names.ITEM,
)
_TEXTS = (names.ITEM, "name", names.CATEGORY, "stage", "tier", "reason", "own_stage")
_SCHEMA = pl.Schema(
    dict.fromkeys(Entry.__struct_fields__, pl.Float64())
    | dict.fromkeys(_TEXTS, pl.String())
    | {"prioritised": pl.Boolean(), "flags": pl.Int8()}
)
_FOLLOWS = "Changed by hand since the last control step."


def directed(saved: pl.DataFrame | None, directives: InForce) -> pl.DataFrame:
    """With a column for each field of `Entry`."""
    table = _SCHEMA.to_frame() if saved is None else saved.select(_SCHEMA.names()).cast(_SCHEMA)
    columns = [list(directives.flags), list(directives.flags.values())]
    given = pl.DataFrame(columns, {names.ITEM: pl.String, "given": pl.Int8}, orient="col")
    flags, then = pl.col("given").fill_null(0), pl.col("flags").fill_null(0)
    own = pl.col("own_stage").fill_null(OUTSIDE)
    is_joining = (flags & ~then & ENROLLED > 0) & ~own.is_in(["testing", "nurturing"])
    stage = pl.when(flags & REMOVED > 0).then(pl.lit("removed"))
    stage = stage.when(flags & SUSPENDED > 0).then(pl.lit("suspended"))  # type: ignore[assignment]
    why = "Set by hand." if saved is None else _FOLLOWS
    return (
        table.join(given, names.ITEM, "full", coalesce=True, maintain_order="left_right")
        .with_columns(
            stage=stage.when(is_joining).then(pl.lit("testing")).otherwise(own),
            reason=pl.when(flags != then).then(pl.lit(why)).otherwise("reason"),
            prioritised=flags & PRIORITISED > 0,
        )
        .select(Entry.__struct_fields__)
    )


def narrowed(
    table: pl.DataFrame, stage: str | None, tier: str | None, search: str | None
) -> pl.DataFrame:
    """`search` is part of an item's ID, name or category."""
    tests = [pl.lit(True)]
    for name, value, known in (("stage", stage, LISTED), ("tier", tier, TIERS)):
        if value:
            _require(name, value, known)
            tests.append(pl.col(name) == value)
    if search:
        texts = pl.col(names.ITEM, "name", names.CATEGORY).str.to_lowercase()
        tests.append(pl.any_horizontal(texts.str.contains(search.lower(), literal=True)))
    return table.filter(*tests)


def ordered(table: pl.DataFrame, sort: str | None, offset: int, limit: int | None) -> pl.DataFrame:
    """The largest or latest first; IDs rise."""
    _require("sort", sort := sort or SORTS[0], SORTS)
    by = list(dict.fromkeys([sort, names.ITEM]))
    falling = [name != names.ITEM for name in by]
    rows = table.lazy().with_row_index("row").select("row", *by)
    rows = rows.sort(by, descending=falling, nulls_last=sort != "since").slice(offset, limit)
    return table[rows.collect()["row"]]


def for_people(table: pl.DataFrame) -> pl.DataFrame:
    """For a download: times as dates, and no more digits than mean anything."""
    times = pl.col("joined", "since", "guarantee_ends").replace(0, None).cast(pl.Int64) * 1_000
    dates = times.cast(pl.Datetime("ms")).dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    return table.with_columns(dates).with_columns(pl.col(pl.Float64).round(3))


def _require(field: str, value: str, known: list[str] | tuple[str, ...]) -> None:
    if value not in known:
        raise FieldError(field, f"there is no '{value[:100]}'. {suggestion(value[:100], known)}")
