"""One module per family of networks: where its tokens sit, and where to read its features. Nothing lists them."""

import pkgutil
from functools import cache
from importlib import import_module

from torch import nn

from vitscope.attention.anatomy import Anatomy


@cache
def _families() -> list[type[Anatomy]]:
    modules = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    found = [
        item
        for module in modules
        for item in vars(module).values()
        if getattr(item, "__module__", "") == module.__name__
    ]
    families = [item for item in found if isinstance(item, type) and issubclass(item, Anatomy)]
    return sorted(families, key=lambda family: -len(family.__mro__))  # a special case before what it extends


def known_anatomy(network: nn.Module) -> Anatomy | None:
    return next((family(network) for family in _families() if family.fits(network)), None)
