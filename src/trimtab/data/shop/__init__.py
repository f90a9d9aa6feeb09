"""A shop's raw events and items, cleaned once for recall, features and training."""

from trimtab.data.shop.catalogue import Catalogue
from trimtab.data.shop.reading import read_shop
from trimtab.data.shop.shop import Shop
from trimtab.data.shop.spec import ShopSpec

__all__ = ["Catalogue", "Shop", "ShopSpec", "read_shop"]
