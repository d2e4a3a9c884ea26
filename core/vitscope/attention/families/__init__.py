"""One module per family of networks: where its tokens sit, and where to read its features."""

from torch import nn

from vitscope.attention.anatomy import Anatomy
from vitscope.attention.families.resnet import ResNetAnatomy
from vitscope.attention.families.vit import PlainViT


def anatomy_of(network: nn.Module) -> Anatomy:
    return next(family(network) for family in (PlainViT, ResNetAnatomy) if family.fits(network))
