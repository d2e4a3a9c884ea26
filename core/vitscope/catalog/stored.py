"""The description of a stored model: a folder with `model.json` and `model.safetensors`."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from vitscope.catalog.classes import Label
from vitscope.catalog.entries import Choice, Entry, Preprocessing, Weights
from vitscope.errors import WeightsError
from vitscope.home import home_folder

FORMAT_VERSION = 1
DESCRIPTION = "model.json"
RUN_RECORD = "run.json"
ABLATION_RECORD = "ablation.json"
IMPORTED = "Imported"
_FIELDS = ("family", "architecture", "timm_name", "options", "num_classes", "embedding", "params", "macs", "remark")


@dataclass(frozen=True)
class Stored:
    choice: Choice
    labels: tuple[Label, ...]


def imports_folder() -> Path:
    return home_folder() / "models"


def runs_folder() -> Path:
    return home_folder() / "runs"


def imported_folders() -> list[Path]:
    """The user's own models: those that they imported, and then those that they trained."""
    homes = imports_folder(), runs_folder()
    return [path.parent for home in homes for path in sorted(home.glob(f"[!.]*/{DESCRIPTION}"))]


def imported_folder(name: str) -> Path | None:
    """In any letter case."""
    return next((folder for folder in imported_folders() if folder.name.casefold() == name.strip().casefold()), None)


def describe(entry: Entry, labels: tuple[Label, ...]) -> str:
    description = {"format_version": FORMAT_VERSION, **{name: getattr(entry, name) for name in _FIELDS}}
    description |= {"preprocessing": asdict(entry.preprocessing), "classes": [asdict(label) for label in labels]}
    return json.dumps(description, indent=1)


def read_stored(folder: Path, text: str | None = None) -> Stored:
    """`text` is a description to read in place of the folder's."""
    path = folder / DESCRIPTION
    try:
        description = json.loads(text or path.read_bytes())
        if description["format_version"] > FORMAT_VERSION:
            raise WeightsError(f"{path}: a later version of ViTScope wrote this model. Upgrade to open it.")
        preprocessing = Preprocessing(**_with_tuples(description["preprocessing"]))
        labels = tuple(Label(**_with_tuples(label)) for label in description["classes"])
        fields = {name: description[name] for name in _FIELDS}
        if not all(isinstance(fields[name], int) for name in ("num_classes", "params", "macs")):
            raise ValueError("a count is not a whole number")
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise WeightsError(f"{path}: the model's description is damaged ({error!r}).") from error
    weights = Weights("own", preprocessing, folder=folder, classes="own" if labels else "none")
    name, trust = folder.resolve().name, "trained" if (folder / RUN_RECORD).exists() else "imported"
    entry = Entry(name, name, category=IMPORTED, preprocessing=preprocessing, weights=(weights,), trust=trust, **fields)
    return Stored(Choice(entry, weights), labels)


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}
