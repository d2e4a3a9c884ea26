"""What a MODEL names: an architecture, and where its own weights and class names are."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import timm

from vitscope.catalog.classes import Label, known_labels, named_labels
from vitscope.catalog.design_files import SUFFIX as DESIGN_SUFFIX
from vitscope.catalog.design_files import is_design_name, read_design
from vitscope.catalog.entries import Choice, Entry, Weights
from vitscope.catalog.listing import lookup, unknown_model
from vitscope.catalog.request import WEIGHTS_SUFFIXES
from vitscope.catalog.stored import DESCRIPTION, read_stored
from vitscope.errors import UsageError, VitscopeError, WeightsError
from vitscope.models.checkpoints import Checkpoint, read_checkpoint
from vitscope.models.downloads import hub_file, optional_hub_file
from vitscope.models.fitting import entries_that_fit
from vitscope.models.saving import description_in
from vitscope.models.timm_models import published_labels, timm_config, timm_entry, with_published_weights
from vitscope.models.transformers_models import transformers_entry, transformers_labels
from vitscope.progress import Work

_HUB_ID = re.compile(r"(?:hf[-_]hub:|https://huggingface\.co/)?(\w(?:[\w.-]*\w)?/\w(?:[\w.-]*\w)?)/?", re.ASCII)


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    title: str
    entry: Entry
    weights: Weights | Path | Checkpoint | None
    """Weights on Hugging Face with no file name are in whichever of the usual files the repository has."""
    labels: tuple[Label, ...] | None = None
    """Of those weights, if they are known."""
    notes: tuple[str, ...] = ()


def identify(name: str) -> Work[Source]:
    """Downloads descriptions at most, never weights."""
    if choice := lookup(name):
        return _from_choice(choice)
    path = Path(name).expanduser()
    is_file = name.lower().endswith((*WEIGHTS_SUFFIXES, DESIGN_SUFFIX))  # the end of resnet18.pth is no tag of timm's
    config = timm_config(name.strip().lower()) if re.fullmatch(r"[\w.-]+", name.strip()) and not is_file else None
    if config is not None:
        return _from_timm(name.strip().lower(), config)
    if name and os.path.exists(path):  # noqa: PTH110 (Path.exists raises on some names)
        with blaming(path):
            return _from_path(path)
    # A mistyped path must not be sent to huggingface.co.
    is_path = is_file or os.path.isdir(path.parent)  # noqa: PTH112
    if (match := _HUB_ID.fullmatch(name.strip())) and not is_path:
        with blaming(match[1]):
            return (yield from _from_hub(match[1]))
    raise unknown_model(name, timm.list_models())


@contextmanager
def blaming(what: object) -> Iterator[None]:
    """A description from outside can be wrong in any way, and the libraries that read it raise any kind of error."""
    try:
        yield
    except UsageError as error:
        raise WeightsError(f"{what}: {error}") from error
    except VitscopeError:
        raise
    except Exception as error:
        raise WeightsError(f"{what}: its description of the model cannot be used ({error!r}).") from error


def _from_choice(choice: Choice) -> Source:
    weights, labels = choice.weights, None
    if weights:
        labels = read_stored(weights.folder).labels if weights.folder else known_labels(weights.classes)
    return Source(choice.name, choice.title, replace(choice.entry, preprocessing=choice.preprocessing), weights, labels)


def _from_timm(name: str, config: Mapping[str, Any]) -> Source:
    entry = with_published_weights(timm_entry(name, config), config)
    weights = entry.weights[0] if entry.weights else None
    # timm lists CLIP's projection as so many classes.
    entry = replace(entry, embedding="clip" in name and 0 < entry.num_classes < 2048 and entry.num_classes != 1000)
    return Source(name, name, entry, weights, (weights and published_labels(config)) or None)


def _from_hub(repository: str) -> Work[Source]:
    config = _read_json((yield from hub_file(repository, "config.json")))
    processor = (
        None if "architecture" in config else (yield from optional_hub_file(repository, "preprocessor_config.json"))
    )
    source = _from_config(repository, repository, config, processor)
    return replace(source, weights=Weights("", source.entry.preprocessing, repository, file=""))


def _from_path(path: Path) -> Source:
    if path.is_file() and is_design_name(path.name):
        return Source(str(path), path.stem, read_design(path).entry(path.stem), None)
    if (path / DESCRIPTION).is_file():
        return replace(_from_choice(read_stored(path).choice), name=str(path))
    if path.is_file() and (description := description_in(path)):
        stored = read_stored(path, description)
        return Source(str(path), path.name, stored.choice.entry, path, stored.labels)
    folder = path if path.is_dir() else path.parent
    if (folder / "config.json").is_file() and (
        path.is_dir() or path.name in ("model.safetensors", "pytorch_model.bin")
    ):
        processor = folder / "preprocessor_config.json"
        config = _read_json(folder / "config.json")
        source = _from_config(str(path), folder.resolve().name, config, processor if processor.is_file() else None)
        return replace(source, weights=path)
    checkpoint = read_checkpoint(path)
    entry = _architecture_of(checkpoint)
    return Source(str(path), f"{entry.title} ({path.resolve().name})", entry, checkpoint)


def _from_config(name: str, title: str, config: Mapping[str, Any], processor: Path | None) -> Source:
    if "architecture" in config:
        settings = {**config.get("pretrained_cfg", config), "num_classes": config["num_classes"]}
        args = {"model_kwargs": config.get("model_args"), "gp": config.get("global_pool")}
        labels = _timm_labels(config)
        if labels is None and name.startswith("timm/"):
            labels = published_labels(settings) or None
        return Source(name, title, timm_entry(config["architecture"], settings, args), None, labels)
    entry = transformers_entry(title, config, _read_json(processor) if processor else {})
    notes = () if processor else (f"It does not describe its preprocessing, so {entry.family}'s usual one is assumed.",)
    return Source(name, title, entry, None, transformers_labels(config) if entry.num_classes else (), notes)


def _timm_labels(config: Mapping[str, Any]) -> tuple[Label, ...] | None:
    names = config.get("label_names") or config.get("labels")
    return named_labels([str(name) for name in names]) if names else None


def _architecture_of(checkpoint: Checkpoint) -> Entry:
    name = str(checkpoint.args.get("model", "")).lower()
    if re.fullmatch(r"[\w.-]+", name) and (config := timm_config(name)) is not None:
        return timm_entry(name, config, checkpoint.args)
    fitting = entries_that_fit(checkpoint.plain or checkpoint.averaged)
    if checkpoint.args and fitting:  # the authors' own forks of timm's script use their own names
        return next((entry for entry in fitting if name.startswith(entry.id)), fitting[0])
    names = " or ".join(entry.id for entry in fitting)
    hint = f"Its tensors fit {names}: name that as the model" if fitting else "Name its architecture as the model"
    raise WeightsError(f"{checkpoint.path} does not say which model it is for. {hint}, and this file as its weights.")


def architectures_for(path: Path) -> list[str]:
    """The catalogue's ids that a file of weights fits. Empty, too, if the file says for itself what it is."""
    if path.is_dir() or path.with_name("config.json").is_file() or description_in(path):
        return []
    checkpoint = read_checkpoint(path)
    return [] if checkpoint.args else [entry.id for entry in entries_that_fit(checkpoint.plain or checkpoint.averaged)]


def _read_json(path: Path) -> Mapping[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise WeightsError(f"{path}: the file is damaged, or is not a model's description.") from error
