"""From an items table, which may list each variant of an item, to a catalogue."""

import polars as pl

from trimtab.data import names
from trimtab.data.shop.catalogue import OWN_COLUMNS, Catalogue
from trimtab.data.shop.frames import condition, frame_of, wanted
from trimtab.data.shop.spec import ORDER, QUANTITY, SALES, STOCK, VARIANT, ShopSpec
from trimtab.data.table import Table
from trimtab.errors import InputError
from trimtab.formula import Fields, holds

_PRICE, _IN_STOCK = pl.col(names.PRICE), pl.col(STOCK[0])


def listed_items(
    table: Table, spec: ShopSpec, events: pl.DataFrame, more: Fields, counts: dict[str, int]
) -> Catalogue:
    """An item is in stock if any variant is, and is then priced by those that are."""
    stock = next((f"coalesce({name}, 1) > 0" for name in STOCK if name in table), None)
    in_stock = condition(spec.in_stock or stock, "data.in_stock")
    is_popular = spec.variant_price == "popular"
    numbers = [names.PRICE, *([SALES] if is_popular else [])]
    texts = [names.CATEGORY, *([VARIANT] if is_popular else [])]
    rows = table.read(wanted(table, [names.ITEM], numbers, texts, [in_stock], more))
    frame = frame_of(rows).with_columns(
        pl.lit(True if in_stock is None else pl.Series(holds(in_stock, rows))).alias(STOCK[0])
    )
    frame = Catalogue.of(frame).table.filter(pl.col(names.ITEM) != "")
    variants = frame.filter((_PRICE > 0).fill_null(True))
    counts["bad_item_prices"] = len(frame) - len(variants)
    counts["variant_items"] = variants.filter(pl.len().over(names.ITEM) > 1)[names.ITEM].n_unique()
    if counts["variant_items"]:
        variants = _chosen(variants, spec, events, table.name)
    kept = [name for name in more.names if name not in OWN_COLUMNS]
    return Catalogue.of(variants.select(*OWN_COLUMNS, *kept).sort(names.ITEM))


def sold_items(events: pl.DataFrame, more: Fields) -> Catalogue:
    """Without a table: the items of the events, with their median price and most usual texts."""
    texts = {name: pl.col(name) for name in (names.CATEGORY, *more.texts) if name in events}
    texts.pop(names.ITEM, None)
    facts = [pl.col(name).median() for name in dict.fromkeys([names.PRICE, *more.numbers])]
    facts += [text.filter(text != "").mode().min().fill_null("") for text in texts.values()]
    items = events.filter(pl.col(names.ITEM) != "").group_by(names.ITEM).agg(facts)
    return Catalogue.of(items.sort(names.ITEM))


def _chosen(
    variants: pl.DataFrame, spec: ShopSpec, events: pl.DataFrame, name: str
) -> pl.DataFrame:
    """A row an item. Its other attributes are those of the variant that prices it."""
    variants = variants.filter(_IN_STOCK | ~_IN_STOCK.any().over(names.ITEM))
    order = [-_PRICE if spec.variant_price == "highest" else _PRICE]
    if spec.variant_price == "popular":
        variants = _with_sales(variants, events, name)
        order.insert(0, -pl.col(SALES))
    variants = variants.sort(order, nulls_last=True, maintain_order=True)
    if spec.variant_price == "mean":
        variants = variants.with_columns(_PRICE.mean().over(names.ITEM))
    return variants.unique(names.ITEM, keep="first", maintain_order=True)


def _with_sales(variants: pl.DataFrame, events: pl.DataFrame, name: str) -> pl.DataFrame:
    """The table's own sales, or else units ordered of that variant, or at its price."""
    if SALES in variants:
        return variants
    key = [names.ITEM, VARIANT if VARIANT in variants and VARIANT in events else names.PRICE]
    orders = events.filter(pl.col(names.TYPE) == ORDER)
    sales = orders.group_by(key).agg(pl.col(QUANTITY).sum().alias(SALES))
    variants = variants.join(sales, on=key, how="left", maintain_order="left")
    if not variants[SALES].count():
        raise InputError(
            f"{name}: variant_price = \"popular\" needs a column '{SALES}' there, or orders that "
            f"have the '{VARIANT}' or the price of a variant"
        )
    return variants
