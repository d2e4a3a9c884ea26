"""All that a training needs to go on, in one file, so that it is either whole or not there."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open

from vitscope.architectures.build import build_network
from vitscope.catalog.stored import describe, read_stored
from vitscope.errors import WeightsError
from vitscope.models.model import Model
from vitscope.models.saving import portable, save_tensors
from vitscope.models.sources import blaming
from vitscope.training.runs import RESUME_FILE, Epoch
from vitscope.training.stepper import Stepper


@dataclass
class Position:
    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0
    epoch_seconds: float = 0.0
    """Both of the steps of the epoch under way."""
    history: list[Epoch] = field(default_factory=list)
    best_epoch: int | None = None
    part: int | None = None


def save_position(folder: Path, stepper: Stepper, position: Position) -> None:
    model = stepper.model
    tensors = {f"network/{key}": tensor for key, tensor in model.network.state_dict().items()}
    for name, parameter in model.network.named_parameters():
        tensors |= {f"{kind}/{name}": tensor for kind, tensor in stepper.optimiser.state.get(parameter, {}).items()}
    metadata = {
        "position": json.dumps({**asdict(position), "part": stepper.part}),
        "scaler": json.dumps(stepper.scaler.state_dict()),
        "model": describe(portable(model.entry), model.labels),
    }
    save_tensors(tensors, folder / RESUME_FILE, metadata)


@dataclass(frozen=True, eq=False)
class Saved:
    position: Position
    tensors: dict[str, dict[str, torch.Tensor]]
    metadata: dict[str, str]

    def model(self, folder: Path, title: str, device: torch.device) -> Model:
        stored = read_stored(folder, self.metadata["model"])
        with blaming(folder / RESUME_FILE), torch.random.fork_rng(devices=[]):
            network = build_network(stored.choice.entry).eval()
            network.load_state_dict(self.tensors["network"])
        return Model(title, title, network.to(device), stored.choice.entry, stored.labels)

    def restore(self, stepper: Stepper) -> None:
        moments = {kind: tensors for kind, tensors in self.tensors.items() if kind != "network"}
        for name, parameter in stepper.model.network.named_parameters():
            for kind, tensors in moments.items():
                if name in tensors:
                    # The fused step takes the memory layout of a moment for that of its parameter.
                    like = torch.empty((), device=parameter.device) if kind == "step" else torch.empty_like(parameter)
                    stepper.optimiser.state[parameter][kind] = like.copy_(tensors[name]).detach()
        if stepper.scaler.is_enabled() and (scaler := json.loads(self.metadata["scaler"])):
            stepper.scaler.load_state_dict(scaler)
        stepper.part = min(stepper.part, self.position.part or stepper.part)


def read_position(folder: Path) -> Saved | None:
    path = folder / RESUME_FILE
    if not path.exists():
        return None
    try:
        tensors: defaultdict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        with safe_open(path, "pt") as file:
            for key in file.keys():  # noqa: SIM118 (it is no dict)
                tensors[key.partition("/")[0]][key.partition("/")[2]] = file.get_tensor(key).clone()
            metadata = file.metadata()
        position = json.loads(metadata["position"])
        return Saved(
            Position(**{**position, "history": [Epoch(**each) for each in position["history"]]}), tensors, metadata
        )
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise WeightsError(
            f"{path} is damaged, so the run cannot go on ({error}). Its best model is not affected."
        ) from error
