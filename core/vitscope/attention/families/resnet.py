"""ResNet (He et al. 2016): no attention, and a last feature map that is averaged."""

from timm.models import ResNet
from torch import Tensor, nn

from vitscope.attention.anatomy import Anatomy


class ResNetAnatomy(Anatomy):
    @classmethod
    def fits(cls, network: nn.Module) -> bool:
        return type(network) is ResNet

    @property
    def cam_layer(self) -> nn.Module:
        return self.network.get_submodule("layer4")

    def spatial(self, features: Tensor) -> Tensor:
        return features[0].permute(1, 2, 0)
