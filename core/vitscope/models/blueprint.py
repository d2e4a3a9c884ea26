"""From a request to everything that a model needs, checked and in main memory, but not yet built."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from vitscope.architectures.build import build_skeleton
from vitscope.architectures.designed import working_bytes
from vitscope.catalog.classes import KNOWN_LISTS, Label, known_labels, named_labels, numbered_labels
from vitscope.catalog.design import ARCHITECTURE as DESIGNED
from vitscope.catalog.entries import Entry, Weights
from vitscope.catalog.listing import lookup
from vitscope.catalog.request import RANDOM, Request
from vitscope.data.class_names import read_class_names
from vitscope.errors import UsageError, WeightsError
from vitscope.models.checkpoints import Checkpoint, State, read_checkpoint
from vitscope.models.downloads import download, forget, hub_file
from vitscope.models.fitting import entries_that_fit, fit
from vitscope.models.memory import require_memory
from vitscope.models.onnx_models import OnnxNetwork, read_exported
from vitscope.models.sources import Source, blaming, identify
from vitscope.models.timm_models import as_timm_config, timm_preprocessing
from vitscope.models.transformers_layout import is_transformers_layout
from vitscope.progress import Work


@dataclass(frozen=True, eq=False)
class Blueprint:
    name: str
    title: str
    entry: Entry
    labels: tuple[Label, ...]
    state: State | None
    """None for random weights."""
    notes: tuple[str, ...]
    exported: OnnxNetwork | None = None
    """In place of the weights, for an exported file."""


def resolve(request: Request) -> Work[Blueprint]:
    """Downloads the weights if need be."""
    if request.name.lower().endswith(".onnx") and not lookup(request.name):
        return _exported(request)
    source = yield from identify(request.name)
    if request.weights and (choice := lookup(request.name)) and choice.weights and choice.weights.measured_top1:
        source = replace(source, entry=choice.entry)  # other weights were not trained with our preprocessing
    if request.weights not in (None, RANDOM):
        file = Path(str(request.weights)).expanduser()
        source = replace(source, title=f"{source.entry.title} ({file.name})", weights=file, labels=None)
    if isinstance(source.weights, Weights | Path) and request.weights != RANDOM:
        require_memory(source.title, 2 * weight_bytes(source.entry))  # the file's tensors, and the network's
        source = replace(source, weights=(yield from _read(source.weights)))
    blueprint = _filled(source, source.weights, request) if isinstance(source.weights, Checkpoint) else None
    if blueprint is None or request.weights == RANDOM:
        blueprint = _random(source, (blueprint or source).entry, asked=request.weights == RANDOM)
    return blueprint if request.classes is None else _with_classes(blueprint, request.classes)


def _exported(request: Request) -> Blueprint:
    if request.weights not in (None, RANDOM):
        raise UsageError(f"{request.name} is an exported file, which has its weights inside it.")
    network, stored = read_exported(Path(request.name).expanduser())
    entry = stored.choice.entry
    blueprint = Blueprint(request.name, entry.title, entry, stored.labels, None, (), network)
    return blueprint if request.classes is None else _with_classes(blueprint, request.classes)


def weight_bytes(entry: Entry) -> int:
    with blaming(entry.title):
        return 4 * sum(tensor.numel() for tensor in build_skeleton(entry).state_dict().values())


def require_room_for(entry: Entry, title: str, device: torch.device | None = None) -> None:
    """For its weights, and for a design also for its work on one image, which can be far more."""
    size = weight_bytes(entry)
    if entry.architecture == DESIGNED:
        size += working_bytes(build_skeleton(entry).design)  # type: ignore[arg-type]
    require_memory(title, size)
    require_memory(title, size, device)


def _read(weights: Weights | Path) -> Work[Checkpoint]:
    if isinstance(weights, Path) or weights.folder or weights.bundled:
        return read_checkpoint(weights if isinstance(weights, Path) else (yield from download(weights)))
    if weights.file or weights.url:
        path = yield from download(weights)
    else:
        path = yield from hub_file(weights.repository, "model.safetensors", "pytorch_model.bin")
    try:
        return read_checkpoint(path)
    except WeightsError as error:
        forget(path)
        raise WeightsError(f"{error} The download has been removed, so the next try fetches it again.") from error


def _random(source: Source, entry: Entry, *, asked: bool) -> Blueprint:
    why = "have not been released"
    if entry.weights_page:
        why = f"must be fetched by hand, from {entry.weights_page}"
    note = f"{entry.title} has random weights, so its results mean nothing."
    labels = numbered_labels(entry.num_classes if entry.has_classes else 0)
    remedy = "Train it from scratch first." if entry.architecture == DESIGNED else f"Trained ones {why}."
    notes = (note,) if asked else (note, remedy)
    return Blueprint(source.name, f"{entry.title} (random weights)", entry, labels, None, notes)


def _filled(source: Source, checkpoint: Checkpoint, request: Request) -> Blueprint:
    entry, notes, ema = source.entry, list(source.notes), request.ema
    averaged = bool(checkpoint.averaged) and (not checkpoint.plain or (entry.prefers_ema if ema is None else ema))
    state = checkpoint.averaged if averaged else checkpoint.plain
    if checkpoint.averaged or checkpoint.args or ema:
        unused = "The plain weights are used, not the EMA copy." if checkpoint.averaged else "It has no EMA weights."
        notes.append("The EMA weights are used." if averaged else unused)
    with blaming(checkpoint.path):
        if checkpoint.args:
            entry = replace(
                entry, preprocessing=timm_preprocessing(checkpoint.args, as_timm_config(entry.preprocessing))
            )
            notes.append(f"Its training gives the preprocessing: {entry.preprocessing}.")
        if is_transformers_layout(state):
            entry = _with_saved_eps(entry, checkpoint.path.with_name("config.json"))
        found = fit(entry, state)
    if found.problem:
        others = " or ".join(other.id for other in entries_that_fit(state))
        hint = f" It fits {others}." if others else ""
        raise WeightsError(f"{checkpoint.path} does not fit {entry.title}: {found.problem}.{hint}")
    if found.entry.input_size != entry.input_size:
        notes.append(f"These weights are for images of {found.entry.input_size} px, so that size is used.")
    require_memory(source.title, weight_bytes(found.entry))
    labels, remarks = _labels(source, found.entry, checkpoint)
    return Blueprint(
        source.name, source.title, found.entry, labels, found.state, (*notes, *([] if request.classes else remarks))
    )


def _with_saved_eps(entry: Entry, config: Path) -> Entry:
    with suppress(FileNotFoundError, KeyError):
        return replace(entry, options={**entry.options, "norm_eps": json.loads(config.read_bytes())["layer_norm_eps"]})
    return entry


def _labels(source: Source, entry: Entry, checkpoint: Checkpoint) -> tuple[tuple[Label, ...], list[str]]:
    outputs = entry.num_classes if entry.has_classes else 0
    if source.labels is not None and len(source.labels) == outputs:
        return source.labels, []
    if source.labels:
        raise WeightsError(f"{source.title} names {len(source.labels):,} classes, but its weights have {outputs:,}.")
    if not outputs:
        return (), ["The file has no classifier, so the model gives features only."] * source.entry.has_classes
    dataset = str(checkpoint.args.get("dataset")).lower().rpartition("/")[2]
    if dataset in KNOWN_LISTS and len(known_labels(dataset)) == outputs:
        return known_labels(dataset), [
            f"Its training names the dataset {KNOWN_LISTS[dataset]}, whose classes are used."
        ]
    return numbered_labels(outputs), ["The weights do not name their classes, so these are numbered."]


def _with_classes(blueprint: Blueprint, classes: str | tuple[str, ...]) -> Blueprint:
    outputs = len(blueprint.labels)
    if not outputs:
        raise UsageError(f"{blueprint.title} has no classifier, so it takes no class names.")
    if isinstance(classes, tuple):
        labels = named_labels(classes)
    elif (known := classes.lower().replace("-", "")) in KNOWN_LISTS:
        labels = known_labels(known)
    else:
        labels = named_labels(read_class_names(Path(classes).expanduser(), outputs))
    if len(labels) != outputs:
        raise UsageError(f"There are {len(labels):,} class names, but {blueprint.title} has {outputs:,} outputs.")
    return replace(blueprint, labels=labels)
