"""Which methods a model offers, and why not the others."""

from weakref import WeakKeyDictionary

from vitscope.attention.examination import Examination, examine
from vitscope.attention.record import BUDGET
from vitscope.catalog.entries import EXPORTED
from vitscope.explain.methods import METHODS, Abilities
from vitscope.models.model import Model

_examined: WeakKeyDictionary[Model, Examination] = WeakKeyDictionary()


def examination_of(model: Model) -> Examination:
    if model not in _examined:
        _examined[model] = examine(model.network, model.entry)
    return _examined[model]


def attention_bytes(model: Model) -> tuple[int, int]:
    """To keep every layer whole; and to keep each layer's mean over the heads, with the heads of one layer."""
    layers = examination_of(model).layers
    means, sizes = sum(size // heads for heads, size in layers), [size for _, size in layers]
    return 4 * (means + sum(sizes)), 4 * (means + max(sizes, default=0))


def abilities_of(model: Model) -> Abilities:
    found, (whole, least) = examination_of(model), attention_bytes(model)
    anatomy, title = found.anatomy, model.title
    no_attention = None
    if model.entry.architecture == EXPORTED:
        reason = f"{title} is an exported file, whose insides cannot be seen."
        return Abilities(model.why_no_classes, reason, reason, dict.fromkeys(METHODS.keys() - {"occlusion"}, reason))
    if found.has_unplaced_attention:
        no_attention = f"ViTScope does not know where the tokens of {title} sit, and draws no guessed map."
    elif not found.layers:
        no_attention = f"{title} has no attention layers."
    elif least > BUDGET:
        no_attention = f"Even one layer at a time, the attention of {title} is over the limit of {BUDGET // 10**6} MB."
    no_blocks = no_attention or (None if anatomy.blocks else f"The attention of {title} is not in transformer blocks.")
    too_large = f"It would hold {whole / 1e6:,.0f} MB of attention, and the limit is {BUDGET // 10**6} MB." * (
        whole > BUDGET
    )
    reasons = {
        "balanced-gradient": no_blocks or too_large or None,
        "grad-cam": None if anatomy.cam_sources else f"{title} does not end in a feature map that ViTScope can place.",
        "grad-attention": no_attention or anatomy.why_no_chain or too_large or None,
        "attention": no_attention,
        "rollout": no_attention or anatomy.why_no_chain or anatomy.why_no_rollout,
    }
    return Abilities(model.why_no_classes, no_attention, no_blocks, reasons)
