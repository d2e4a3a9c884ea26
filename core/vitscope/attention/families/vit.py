"""The plain ViT (Dosovitskiy et al. 2021): extra tokens, then one grid of patches, in every layer."""

from collections.abc import Sequence

import numpy as np
from timm.models import VisionTransformer
from torch import Tensor, nn

from vitscope.attention.anatomy import Anatomy
from vitscope.attention.geometry import LayerGeometry, Tokens


class PlainViT(Anatomy):
    network: VisionTransformer

    @classmethod
    def fits(cls, network: nn.Module) -> bool:
        return type(network) is VisionTransformer

    @property
    def blocks(self) -> Sequence[nn.Module]:
        return list(self.network.blocks)

    @property
    def cam_layer(self) -> nn.Module:
        # After the last block only the class token has a gradient, so a map taken there would be blank.
        return self.blocks[-1].get_submodule("norm1")

    def spatial(self, features: Tensor) -> Tensor:
        return features[0, self.network.num_prefix_tokens :].unflatten(0, self.network.patch_embed.grid_size)

    def geometry(self, layer: int) -> LayerGeometry:
        tokens = Tokens.in_rows(self.network.patch_embed.grid_size, extra=self.network.num_prefix_tokens)
        class_token = np.arange(tokens.cells.size)[None] == 0
        return LayerGeometry(tokens, tokens, class_token if self.network.global_pool == "token" else tokens.cells >= 0)
