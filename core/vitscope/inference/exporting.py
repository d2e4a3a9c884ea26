"""The child's side of an export: convert the model, and compare the file with torch."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vitscope.architectures.heads import classifier_layers
from vitscope.architectures.traits import has_discrete_steps
from vitscope.catalog.request import ModelRequest
from vitscope.data.prefetch import in_batches
from vitscope.errors import EngineError
from vitscope.inference import conversion
from vitscope.inference.agreement import LEAST_AGREEMENT, Agreement, cosines, share_agreeing
from vitscope.inference.engine import Engine, TorchEngine, with_merging
from vitscope.inference.samples import bundled_examples
from vitscope.models.loading import load_model
from vitscope.models.model import Model
from vitscope.models.onnx_models import export_metadata
from vitscope.models.preprocessing import normalise
from vitscope.progress import Progress, Work

TOLERANCE = 1e-3
_LEAST_LIKENESS = 0.9
_EXAMPLES = 32


def convert(
    model: Model, sample: np.ndarray | None, target: str, int8: bool, merge: int, agreement: Agreement
) -> Work[dict[str, Any]]:
    """Write the file to `target` if it agrees with torch, and give the figures of that check."""
    yield Progress(0, stage="Converting to ONNX")

    model.network.cpu()
    is_own = sample is not None and len(sample) > 0
    framed = (
        sample if sample is not None and is_own else bundled_examples(model.preprocessing, _EXAMPLES if int8 else 4)
    )
    pixels, precision = normalise(framed, model.preprocessing), "int8" if int8 else "fp32"
    metadata = export_metadata(model, with_merging(precision, merge))
    graph = conversion.to_onnx(model, merge)
    for key, value in metadata.items():
        graph.metadata_props.add(key=key, value=value)
    # It is made apart, because the quantiser leaves files beside its output.
    with tempfile.TemporaryDirectory() as folder:
        made = Path(folder, "model.onnx")
        yield Progress(0, stage="Quantising" if int8 else "Writing")
        examples = pixels[:: -(-len(pixels) // _EXAMPLES)] if int8 else None
        conversion.write_graph(graph, made, model, examples, narrow=True)  # for any processor
        del graph
        exported = TorchEngine((yield from load_model(ModelRequest(str(made)), torch.device("cpu"))))
        exact = yield from _outputs_of(TorchEngine(model, merge=merge), framed, "Running torch")
        found = np.concatenate([exported.run(part)[0] for part in (pixels[:1], pixels[1:4]) if len(part)])
        if len(framed) > 4:
            found = np.concatenate([found, (yield from _outputs_of(exported, framed[4:], "Checking the export"))])
        if model.preprocessing.keeps_shape:  # the graph must not have taken the example's sides for fixed
            upright = np.ascontiguousarray(pixels[:1].swapaxes(2, 3))
            found = np.concatenate([found, exported.run(upright)[0]])
            exact = np.concatenate([exact, TorchEngine(model).run(upright)[0]])
        difference, share = float(np.abs(found - exact).max()), share_agreeing(agreement, found, exact)
        # Float32 keeps seven digits, so numbers far above the usual ten get a wider margin.
        is_close = difference <= TOLERANCE * max(1, np.abs(exact).max() / 100, _largest_bias(model) / 100)
        # A last digit can tip a rounded value to the next level, or change which of two equal patches is pooled.
        is_rounded = int8 or (not is_close and has_discrete_steps(model.network))
        if not (is_rounded or is_close):
            raise EngineError(f"its outputs differ from torch's by {difference:.2g}.")
        # On photos that are none of its classes, a model's top class is a matter of chance, but its outputs are not.
        found, exact = found.reshape(len(found), -1), exact.reshape(len(exact), -1)
        rows = (found, exact) if exact.shape[1] > 1 else (found.T, exact.T)  # one output is compared across images
        likeness = cosines(*(each - each.mean(axis=1, keepdims=True) for each in rows))
        if is_rounded and not (share >= LEAST_AGREEMENT or (not is_own and np.median(likeness) >= _LEAST_LIKENESS)):
            only = f"it agrees with torch on only {share:.1%} of {len(framed)} images."
            raise EngineError(f"in int8 {only} Export it in fp32." if int8 else only)
        try:
            shutil.copyfile(made, target)
        except OSError as error:
            raise EngineError(f"the file cannot be written ({error.strerror}).") from error
    return {"images": len(framed), "largest_difference": difference, "agreement": share}


def _outputs_of(engine: Engine, framed: np.ndarray, stage: str) -> Work[np.ndarray]:
    rows = []
    for batch in in_batches(framed, engine.batch_size):
        rows.append(engine.run(normalise(batch, engine.model.preprocessing))[0])
        yield Progress(sum(map(len, rows)), len(framed), "images", stage=stage)
    return np.concatenate(rows)


def _largest_bias(model: Model) -> float:
    """Give the size of the numbers that cancel in the head. It is large where Quick mode's features hardly vary."""
    biases = [getattr(layer, "bias", None) for layer in classifier_layers(model.network).values()]
    return max((float(bias.detach().abs().max()) for bias in biases if bias is not None), default=0.0)
