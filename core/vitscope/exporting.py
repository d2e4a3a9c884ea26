"""Exporting a model to ONNX, with a script that runs it. It is compared with torch before it takes its place."""

import json
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vitscope.architectures.build import build_skeleton
from vitscope.catalog.request import Request
from vitscope.catalog.stored import describe
from vitscope.engines.child import in_child
from vitscope.engines.engine import TorchEngine, require_mergeable
from vitscope.engines.samples import Sample, bundled_examples
from vitscope.engines.trials import LEAST_AGREEMENT, agreement, cosines, outputs_of
from vitscope.errors import EngineError, UsageError, VitscopeError
from vitscope.files import replacing
from vitscope.measure.cost import cost_of
from vitscope.models.loading import load_model
from vitscope.models.model import Model
from vitscope.models.onnx_models import FORMAT_VERSION
from vitscope.models.preprocessing import normalise
from vitscope.models.saving import portable
from vitscope.progress import Progress, Work
from vitscope_resources import ROOT

TOLERANCE = 1e-3
_ROUNDED_DIFFERENCE = 0.01  # above it, something has tipped (see `convert`), and the agreement says more
_LEAST_LIKENESS = 0.9
_EXAMPLES = 32


@dataclass(frozen=True)
class Exported:
    path: Path
    script: Path
    precision: str
    images: int
    """On which it was compared with torch."""
    largest_difference: float
    agreement: float

    @property
    def verdict(self) -> str:
        if self.precision == "fp32" and self.largest_difference <= _ROUNDED_DIFFERENCE:
            return f"It matches torch within {max(self.largest_difference, 1e-7):.0e}, at batch sizes 1 and 3."
        return f"It agrees with torch on {self.agreement:.1%} of {self.images} images."


def export(
    model: Model, path: Path, *, int8: bool = False, merge: int = 0, sample: Sample | None = None
) -> Work[Exported]:
    """`sample` is what int8 is calibrated and checked on, in place of the bundled photos."""
    build_skeleton(model.entry)  # refuses an exported file
    require_mergeable(model, merge)
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise UsageError(f"{path}: the export must be a file whose name ends in .onnx.")
    text, script = (ROOT / "predict.py.txt").read_bytes(), path.with_name(f"{path.stem}_predict.py")
    with replacing(path) as draft, ExitStack() as stack:
        draft.touch()  # a folder that cannot be written shows now, and not after the work
        stack.enter_context(replacing(script)).write_bytes(text)
        if script.exists() and script.read_bytes() != text:
            raise UsageError(f"{script} exists and is not ViTScope's own script. Move it, or choose another name.")
        framed = (yield from sample.framed(model.preprocessing)) if sample and int8 else None
        cost = cost_of(model)
        described = replace(model, entry=replace(model.entry, params=cost.params, macs=cost.macs))
        try:
            found = yield from in_child(
                convert, described, framed, target=str(draft.absolute()), int8=int8, merge=merge
            )
        except EngineError as error:
            raise VitscopeError(f"{model.title} cannot be exported: {error}") from error
    return Exported(path, script, "int8" if int8 else "fp32", **found)


def convert(model: Model, sample: np.ndarray | None, target: str, int8: bool, merge: int) -> Work[dict[str, Any]]:
    """The child's side."""
    yield Progress(0, stage="Converting to ONNX")
    from vitscope.engines.conversion import to_onnx, write_graph

    model.network.cpu()
    is_own = sample is not None and len(sample) > 0
    framed = (
        sample if sample is not None and is_own else bundled_examples(model.preprocessing, _EXAMPLES if int8 else 4)
    )
    pixels, precision = normalise(framed, model.preprocessing), "int8" if int8 else "fp32"
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "title": model.title,
        "precision": precision + f", {merge} tokens merged per layer" * bool(merge),
        "random_weights": json.dumps(model.random_weights),
        "classes": json.dumps([label.name for label in model.labels]),
        "preprocessing": json.dumps(asdict(model.preprocessing)),
        "vitscope_model": describe(portable(model.entry), model.labels),
    }
    graph = to_onnx(model, merge)
    for key, value in metadata.items():
        graph.metadata_props.add(key=key, value=value)
    # It is made apart, because the quantiser leaves files beside its output.
    with tempfile.TemporaryDirectory() as folder:
        made = Path(folder, "model.onnx")
        yield Progress(0, stage="Quantising" if int8 else "Writing")
        examples = pixels[:: -(-len(pixels) // _EXAMPLES)] if int8 else None
        write_graph(graph, made, model, examples, narrow=True)  # for any processor
        del graph
        exported = TorchEngine((yield from load_model(Request(str(made)), torch.device("cpu"))))
        exact = yield from outputs_of(TorchEngine(model, merge=merge), framed, "Running torch")
        found = np.concatenate([exported.run(part)[0] for part in (pixels[:1], pixels[1:4]) if len(part)])
        if len(framed) > 4:
            found = np.concatenate([found, (yield from outputs_of(exported, framed[4:], "Checking the export"))])
        difference, share = float(np.abs(found - exact).max()), agreement(found, exact, has_classes=bool(model.labels))
        # Float32 keeps seven digits, so outputs far above the usual ten get a wider margin.
        is_close = difference <= TOLERANCE * max(1, np.abs(exact).max() / 100)
        # A last digit can tip a rounded value to the next level, or change which of two equal tokens is dropped.
        is_rounded = int8 or (not is_close and not {"low_bits", "keep_rate"}.isdisjoint(model.entry.options))
        if not (is_rounded or is_close):
            raise EngineError(f"its outputs differ from torch's by {difference:.2g}.")
        # On photos that are none of its classes, a model's top class is a matter of chance, but its outputs are not.
        likeness = cosines(*(each - each.mean(axis=1, keepdims=True) for each in (found, exact)))
        if is_rounded and not (share >= LEAST_AGREEMENT or (not is_own and np.median(likeness) >= _LEAST_LIKENESS)):
            only = f"it agrees with torch on only {share:.1%} of {len(framed)} images."
            raise EngineError(f"in int8 {only} Export it in fp32." if int8 else only)
        try:
            shutil.copyfile(made, target)
        except OSError as error:
            raise EngineError(f"the file cannot be written ({error.strerror}).") from error
    return {"images": len(framed), "largest_difference": difference, "agreement": share}
