"""ResNet and MobileNetV2: no attention, and a feature map that is averaged."""

from collections.abc import Sequence

from timm.models import ResNet
from torch import nn

from vitscope.architectures.mobilenet_v2 import MobileNetV2
from vitscope.attention.anatomy import Anatomy, Features, channels_first


class ResNetAnatomy(Anatomy):
    @classmethod
    def fits(cls, network: nn.Module) -> bool:
        return type(network) is ResNet

    @property
    def cam_sources(self) -> Sequence[Features]:
        return [Features(self.network.layer4, channels_first)]


class MobileNetAnatomy(Anatomy):
    @classmethod
    def fits(cls, network: nn.Module) -> bool:
        return type(network) is MobileNetV2

    @property
    def cam_sources(self) -> Sequence[Features]:
        # The end of the last stage that has 4 × 4 positions at 32 px. Those after it have 2 × 2, and then one.
        return [Features(self.network.features[6], channels_first)]
