"""What a network's modules declare about themselves, so that training and export need no case for a family."""

from typing import Any

from timm.models import VisionTransformer
from torch import nn

from vitscope.architectures.layers.networks import Network


def own_learning_rates(network: nn.Module) -> dict[nn.Parameter, float]:
    """Collect each module's `learning_rates()`, for parameters that start from nothing in a trained network."""
    modules: list[Any] = [module for module in network.modules() if hasattr(module, "learning_rates")]
    return {parameter: rate for module in modules for parameter, rate in module.learning_rates().items()}


def has_discrete_steps(network: nn.Module) -> bool:
    """Say whether a module rounds values or picks tokens, so that a last digit can change the output by much more."""
    return any(getattr(module, "IS_DISCRETE", False) for module in network.modules())


def init_for_training(network: nn.Module) -> None:
    """Let a new network adjust its random weights, before any trained ones are loaded."""
    if isinstance(network, Network):
        network.init_for_training()


def takes_patch_size(network: nn.Module) -> bool:
    """Say whether its constructor takes any `patch_size`."""
    return isinstance(network, VisionTransformer)


def patch_size(network: nn.Module) -> int | None:
    """Give the side of its patches in pixels, if it declares one."""
    size = getattr(getattr(network, "patch_embed", None), "patch_size", None)
    return size[0] if isinstance(size, tuple) else None


def is_convolutional(network: nn.Module) -> bool:
    """Say whether convolutions hold more of the weights than linear layers do."""
    convolutions, linear = (
        sum(module.weight.numel() for module in network.modules() if isinstance(module, kind))
        for kind in (nn.Conv2d, nn.Linear)
    )
    return convolutions > linear
