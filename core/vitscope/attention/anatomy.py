"""What the heatmap methods need to know of a network."""

from collections.abc import Sequence

from torch import Tensor, nn

from vitscope.attention.geometry import LayerGeometry


class Anatomy:
    """Subclassed once per family. What a family leaves out, it does not offer."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network

    @classmethod
    def fits(cls, network: nn.Module) -> bool:
        raise NotImplementedError

    @property
    def blocks(self) -> Sequence[nn.Module]:
        """The transformer blocks in the order that they run. Empty for a network without attention."""
        return ()

    @property
    def cam_layer(self) -> nn.Module:
        """The module whose output holds the last spatial features that still influence the logits."""
        raise NotImplementedError

    def spatial(self, features: Tensor) -> Tensor:
        """One image's features, as a block or `cam_layer` has them, to (rows, columns, D)."""
        raise NotImplementedError

    def geometry(self, layer: int) -> LayerGeometry:
        raise NotImplementedError
