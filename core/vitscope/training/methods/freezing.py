"""The rule of the Frozen Pretrained Transformer (Lu et al., arXiv:2103.05247), for a vision model."""

from torch import nn

from vitscope.models.model import Model
from vitscope.training.student import classifier_names

_ALWAYS_LEARNING = ("pos_embed", "score_predictor", "sensing", "group_logits")


def freeze(model: Model) -> None:
    """All but the input layer, the positions, the norms, the classifier, and what another method has added."""
    network, channels = model.network, model.preprocessing.input_shape[0]
    learning = [network.get_submodule(name) for name in classifier_names(model.entry)]
    for module in network.modules():
        takes_image = isinstance(module, nn.Conv2d) and module.in_channels == channels
        if takes_image or "Norm" in type(module).__name__:
            learning.append(module)
    kept = {parameter for module in learning for parameter in module.parameters(recurse=False)}
    for name, parameter in network.named_parameters():
        is_named = name.startswith("patch_embed.") or any(each in name for each in _ALWAYS_LEARNING)
        parameter.requires_grad_(is_named or parameter in kept)
