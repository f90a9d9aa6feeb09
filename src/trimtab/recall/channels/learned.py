"""What the settings of the two networks share."""

from typing import Annotated

import msgspec

from trimtab.formula import Column, Fields, fields
from trimtab.recall.channel import ChannelSettings, Count, Positive


class LearnedSettings(ChannelSettings, frozen=True):
    attributes: list[str] = []
    """Text columns, such as a title, whose words describe an item beside price and category."""
    dimensions: Annotated[int, msgspec.Meta(ge=2, le=512)] = 32
    epochs: Count = 20
    learning_rate: Positive = 0.01
    probes: Count = 16
    """Cells of about 200 items that the index scans."""

    def item_fields(self) -> Fields:
        return fields(texts=map(Column, self.attributes))
