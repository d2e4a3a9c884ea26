"""Epochs of steps, with validation, the best model and the checkpoints between them."""

import copy
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from vitscope.data.prefetch import in_batches
from vitscope.engines.team import Team
from vitscope.errors import VitscopeError
from vitscope.measure.metrics import PerClass
from vitscope.models.saving import save_model
from vitscope.progress import Progress, Work, as_part
from vitscope.training.pixels import Pixels
from vitscope.training.recipes import Recipe
from vitscope.training.resuming import Position, save_position
from vitscope.training.runs import Epoch, Pulse, Record, write_record
from vitscope.training.splits import Plan
from vitscope.training.stepper import Stepper
from vitscope.training.watching import Watcher

SAVE_EVERY_SECONDS = 120.0
_LONGEST_TURN_SECONDS = 60.0  # a longer gap between two turns was a pause


def steps_per_epoch(plan: Plan, recipe: Recipe) -> int:
    """The images that do not fill a last batch sit this epoch out."""
    return len(plan.train) // recipe.batch_size


def epoch_batches(plan: Plan, recipe: Recipe, seed: int, epoch: int) -> np.ndarray:
    """(steps, batch) of the dataset's images."""
    rng, steps = np.random.default_rng([seed, 0, epoch]), steps_per_epoch(plan, recipe)
    order = rng.permutation(plan.train).repeat(recipe.repeats)[: steps * recipe.batch_size]
    return rng.permuted(order.reshape(steps, -1), axis=1)  # or an image would be mixed with its own repeat


class Loop:
    def __init__(
        self,
        folder: Path,
        record: Record,
        plan: Plan,
        stepper: Stepper,
        pixels: Pixels,
        watcher: Watcher | None,
        position: Position,
        team: Team,
    ) -> None:
        assert record.recipe is not None
        self._folder, self._record, self._recipe, self._plan, self._team = folder, record, record.recipe, plan, team
        self._stepper, self._pixels, self._watcher, self._at = stepper, pixels, watcher, position
        self._per_epoch = steps_per_epoch(plan, record.recipe)
        self._steps = self._per_epoch * record.recipe.epochs
        self._targets = torch.from_numpy(plan.targets).to(stepper.model.device)
        self._saved_at = self._clock = time.monotonic()

    def run(self) -> Work[None]:
        """Closing it saves where it is."""
        at = self._at
        # A run that was killed between its checkpoint and its best model writes the latter now.
        yield from self._team.from_leader(self._publish)
        try:
            yield self._progress(partial=copy.deepcopy(self._record))
            while len(at.history) < self._recipe.epochs:
                yield from self._train_epoch()
                yield from self._end_epoch()
        except GeneratorExit:
            if self._team.size == 1:
                with suppress(VitscopeError):  # the last checkpoint stands
                    self._save()
            raise

    def _progress(self, stage: str = "", partial: Pulse | Record | None = None) -> Progress:
        epoch = f"Epoch {min(len(self._at.history) + 1, self._recipe.epochs)} of {self._recipe.epochs}"
        return Progress(self._at.step, self._steps, "steps", partial, epoch + f", {stage}" * bool(stage))

    def _lap(self) -> float:
        before, self._clock = self._clock, time.monotonic()
        lap = self._clock - before if self._clock - before < _LONGEST_TURN_SECONDS else 0.0
        self._at.seconds += lap
        return lap

    def _train_epoch(self) -> Work[None]:
        at, stepper, epoch = self._at, self._stepper, len(self._at.history)
        batches = epoch_batches(self._plan, self._recipe, self._record.settings.seed, epoch)
        batches = batches[at.step - epoch * self._per_epoch :, stepper.rows]
        targets = iter(self._targets[torch.from_numpy(batches).to(self._targets.device)])
        with closing(self._pixels.batches(batches)) as source:
            for pixels in source:
                if pixels is None:
                    yield self._progress()
                    continue
                with closing(stepper.step(at.step, pixels, next(targets))) as parts:
                    try:
                        while True:
                            next(parts)
                            at.epoch_seconds += self._lap()
                            yield self._progress()
                    except StopIteration as end:
                        loss = end.value
                at.step, at.loss_sum, at.epoch_seconds = at.step + 1, at.loss_sum + loss, at.epoch_seconds + self._lap()
                self._record.notes += [note for note in stepper.notes if note not in self._record.notes]
                if self._team.size == 1 or at.step % 50 == 0:
                    yield from self._team.from_leader(self._save_if_due)
                speed = (at.step - epoch * self._per_epoch) * self._recipe.batch_size / max(1e-9, at.epoch_seconds)
                left = at.seconds * (self._steps / at.step - 1)
                yield self._progress(partial=Pulse(at.step / self._per_epoch, loss, speed, at.seconds, left))

    def _end_epoch(self) -> Work[None]:
        at, plan = self._at, self._plan
        val_loss, guesses = yield from self._validate()
        per_class = PerClass.of(plan.targets[plan.val], guesses, len(plan.classes))
        if self._watcher:
            yield from as_part(self._watcher.look(len(at.history) + 1), self._progress("looking"))
        self._lap()
        speed = self._per_epoch * self._recipe.batch_size / max(1e-9, at.epoch_seconds)
        top1, balanced = float(per_class.hits.sum() / len(plan.val)), per_class.balanced_accuracy
        at.history.append(
            Epoch(len(at.history) + 1, at.loss_sum / self._per_epoch, val_loss, top1, balanced, at.seconds, speed)
        )
        best = max(
            at.history, key=lambda each: (each.val_balanced if plan.is_unbalanced else each.val_top1, -each.val_loss)
        )
        at.best_epoch, at.loss_sum, at.epoch_seconds = best.number, 0.0, 0.0
        yield from self._team.from_leader(lambda: self._publish(save=True))
        self._lap()
        yield self._progress(partial=copy.deepcopy(self._record))

    def _validate(self) -> Work[tuple[float, np.ndarray]]:
        plan, team, logits = self._plan, self._team, [torch.empty(0, len(self._plan.classes))]
        mine = np.array_split(plan.val, team.size)[team.rank]
        if team.size > 1:  # each process has its own batch statistics, and the leader's are the ones that are saved
            for buffer in self._stepper.model.network.buffers():
                torch.distributed.broadcast(buffer, 0)
        with closing(self._pixels.batches(in_batches(mine, 2 * self._stepper.part))) as source:
            for pixels in source:
                if pixels is not None:
                    logits.append(self._stepper.infer(pixels).cpu())
                self._lap()
                yield self._progress("validating")
        found = torch.from_numpy(np.concatenate(team.gather(torch.cat(logits).numpy())))
        if not found.isfinite().all():
            raise VitscopeError(
                "The model's outputs are no longer numbers. Start a new run with a lower learning rate."
            )
        return float(F.cross_entropy(found, torch.from_numpy(plan.targets[plan.val]))), found.argmax(dim=1).numpy()

    def _save(self) -> None:
        save_position(self._folder, self._stepper, self._at)
        self._saved_at = time.monotonic()

    def _save_if_due(self) -> Work[None]:
        yield from ()
        if time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
            self._save()

    def _publish(self, *, save: bool = False) -> Work[None]:
        """The checkpoint goes first, because the model and the record can be written again from it."""
        yield from ()
        at = self._at
        if save:
            self._save()
        if at.best_epoch and at.step == at.best_epoch * self._per_epoch:
            save_model(self._stepper.model, self._folder)
        self._record.history, self._record.best_epoch = list(at.history), at.best_epoch
        self._record.seconds = at.seconds
        write_record(self._folder, self._record)
