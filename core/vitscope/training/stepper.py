"""One step of the optimiser: a batch, in parts that fit the memory and keep each turn on the device short."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel

from vitscope.engines.team import ALONE, Team
from vitscope.errors import VitscopeError
from vitscope.models.model import Model
from vitscope.training.augment import augment, roll_dice
from vitscope.training.losses import classification_loss, with_distillation
from vitscope.training.methods.method import DICE, Method
from vitscope.training.optimiser import new_optimiser
from vitscope.training.pixels import Normaliser
from vitscope.training.precision import computing_in
from vitscope.training.recipes import Recipe, rate_factor
from vitscope.training.settings import Distillation, Precision
from vitscope.training.stochastic_depth import PATH_DICE, Chance, regularise

_MACS_PER_CPU_PART = 40 * 10**9
_FEWEST_FOR_BATCH_NORM = 16


@dataclass(frozen=True)
class Teacher:
    model: Model
    outputs: list[int]
    """Its output for each of the student's classes."""
    kind: Distillation


def has_batch_norm(network: nn.Module) -> bool:
    return any(isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d) for module in network.modules())


class Stepper:
    def __init__(
        self,
        model: Model,
        recipe: Recipe,
        *,
        steps: int,
        seed: int,
        precision: Precision,
        class_weights: np.ndarray,
        teacher: Teacher | None = None,
        team: Team = ALONE,
        methods: Sequence[Method] = (),
    ) -> None:
        self._methods = methods
        self.model, self.precision, self.notes = model, precision, list[str]()
        self._recipe, self._steps, self._seed, self._teacher, self._team = recipe, steps, seed, teacher, team
        network, device = model.network, model.device
        if recipe.batch_size < 2 * team.size:
            raise VitscopeError(f"A batch of {recipe.batch_size} is too small for {team.size} processes.")
        pairs = np.array_split(np.arange(recipe.batch_size // 2), team.size)[team.rank]
        self.rows = slice(2 * pairs[0], 2 * pairs[-1] + 2)
        """This process's share of each batch."""
        self.part = 2 * len(pairs)
        if device.type == "cpu":
            fewest = _FEWEST_FOR_BATCH_NORM if has_batch_norm(network) else 2
            self.part = min(self.part, max(fewest, _MACS_PER_CPU_PART // max(1, model.entry.macs) // 2 * 2))
        self._chance = Chance()
        regularise(network, recipe.drop_path, self._chance)
        if teacher and getattr(network, "head_dist", None) is not None:
            network.set_distilled_training(True)  # type: ignore[operator]
        self._layout = torch.contiguous_format if device.type == "mps" else torch.channels_last
        for module in network.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=self._layout)
            elif isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d) and module.momentum:
                # Even a short run must leave behind the statistics that it started with.
                module.momentum = max(module.momentum, min(0.5, 8 / steps))
        self.optimiser = new_optimiser(model, recipe)
        self.scaler = torch.amp.GradScaler(device.type, enabled=precision == "fp16")
        self._weights = torch.from_numpy(class_weights).to(device)
        self.normalise = Normaliser(model.preprocessing, device)
        self._normalise_for_teacher = Normaliser((teacher.model if teacher else model).preprocessing, device)
        self._shared: DistributedDataParallel | None = None
        self._buffers = list(network.buffers())

    def join(self) -> None:
        """Call once the weights are in place."""
        if self._team.size > 1:
            self._shared = DistributedDataParallel(self.model.network, find_unused_parameters=True)

    def step(self, number: int, pixels: Tensor, targets: Tensor) -> Generator[None, None, float]:
        """Takes this process's share of the batch, and gives the loss of all of it. If closed, it changes nothing."""
        rng, device = np.random.default_rng([self._seed, 1, number]), self.model.device
        dice = roll_dice(self._recipe.batch_size, self._recipe.augmentation, rng)[self.rows]
        paths = torch.from_numpy(rng.random((self._recipe.batch_size, PATH_DICE), np.float32))[self.rows].to(device)
        images, mixed = augment(pixels, F.one_hot(targets, len(self._weights)).float(), dice, self._recipe.augmentation)
        method_dice = rng.random((self._recipe.batch_size, DICE))[self.rows]
        for method in self._methods:
            method.begin(number, self._steps, self._laid_out(images))
        before, start, loss = [buffer.clone() for buffer in self._buffers], 0, torch.zeros((), device=device)
        self.optimiser.zero_grad()
        while start < len(images):
            part = slice(start, start + self.part)
            try:
                if start:
                    yield
                with self._own_chance(number, start, paths[part]):
                    loss += self._backward(
                        images[part], mixed[part], method_dice[part], is_last=part.stop >= len(images)
                    )
                start = part.stop
            except (GeneratorExit, MemoryError, RuntimeError) as error:
                self.optimiser.zero_grad()
                for buffer, kept in zip(self._buffers, before, strict=True):
                    buffer.copy_(kept)
                if not _is_out_of_memory(error):
                    raise
                self._halve()
                start, loss = 0, torch.zeros_like(loss)
        if self._team.size > 1:
            torch.distributed.all_reduce(loss)
        self.scaler.unscale_(self.optimiser)
        norm = nn.utils.clip_grad_norm_(self.model.network.parameters(), 1.0, foreach=device.type != "mps")
        # In fp16 an overflow is expected now and then, and the scaler skips that step.
        if not math.isfinite(value := float(loss)) or not (self.scaler.is_enabled() or norm.isfinite()):
            raise VitscopeError(
                f"The loss is no longer a number, at step {number + 1:,}. The last good checkpoint is kept. Start "
                f"a new run with a learning rate below {self._recipe.learning_rate:.2g}, or with the precision fp32."
            )
        rate = self._recipe.learning_rate * rate_factor(number, self._steps, self._recipe.warm_up)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["lr_scale"]
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return value

    def infer(self, pixels: Tensor) -> Tensor:
        with torch.no_grad(), computing_in(self.precision, self.model.device):
            return self.model.network.eval()(self._laid_out(pixels.float() / 255)).float()

    def _laid_out(self, images: Tensor) -> Tensor:
        return self.normalise(images).contiguous(memory_format=self._layout)

    def _backward(self, images: Tensor, targets: Tensor, dice: np.ndarray, *, is_last: bool) -> Tensor:
        network, teacher, device = (self._shared or self.model.network), self._teacher, self.model.device
        if not self.model.network.training:
            network.train()
        for method in self._methods:
            images, targets = method.mix(images, targets, dice)
        inputs = self._laid_out(images)
        with torch.enable_grad(), self._shared.no_sync() if self._shared and not is_last else nullcontext():
            with computing_in(self.precision, device):
                with ExitStack() as stack:
                    for method in self._methods:
                        stack.enter_context(method.listening())
                    found = network(inputs)
                logits, second = found if isinstance(found, tuple) else (found, found)
                losses = classification_loss(logits, targets, self._recipe.smoothing)
                if teacher:
                    with torch.no_grad():
                        taught = teacher.model.network(self._normalise_for_teacher(images))[:, teacher.outputs]
                    losses = with_distillation(losses, second, taught, teacher.kind)
                for method in self._methods:
                    losses = losses + method.loss(inputs, logits)
            loss = (losses * (targets @ self._weights)).sum() / self._recipe.batch_size
            with computing_in("fp32", device):
                self.scaler.scale(loss * self._team.size).backward()  # DDP takes the mean of the processes
        return loss.detach()

    @contextmanager
    def _own_chance(self, step: int, start: int, paths: Tensor) -> Iterator[None]:
        """Other jobs use the global generator between two parts, and must neither disturb it nor be disturbed."""
        device = self.model.device
        self._chance.dice, self._chance.used = paths, 0
        seed = int(np.random.SeedSequence([self._seed, 2, step, self.rows.start + start]).generate_state(1)[0])
        with torch.random.fork_rng([device.index or 0] * (device.type == "cuda")):
            torch.default_generator.manual_seed(seed)
            if device.type == "cuda":
                torch.cuda.default_generators[device.index or 0].manual_seed(seed)
            yield

    def _halve(self) -> None:
        if self.part <= 1 or self._shared:
            raise VitscopeError("There is not enough memory for a step. Choose a smaller batch, input size or model.")
        self.part = (self.part + 1) // 2
        self.notes[:] = [
            f"Memory ran out, so each batch is done {self.part} images at a time and the gradients are added up."
        ]
        if self.model.device.type == "cuda":
            torch.cuda.empty_cache()


def _is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an error of its own for it."""
    words = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(each in str(error) for each in words)
