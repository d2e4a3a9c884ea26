"""From a catalogue entry to a network with random weights."""

import timm
from torch import nn

from vitscope.catalog.entries import Entry
from vitscope.errors import UsageError


def build_network(entry: Entry, num_classes: int | None = None) -> nn.Module:
    """(B, 3, H, W) -> logits, or features where there are no classes."""
    if num_classes is None:
        num_classes = entry.num_classes
    if num_classes < 0:
        raise UsageError(f"The number of classes cannot be {num_classes}.")
    return timm.create_model(entry.timm_name or entry.id, pretrained=False, num_classes=num_classes, **entry.options)
