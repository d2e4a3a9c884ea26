"""Quick mode's classifier: logistic regression on frozen features, with its penalty chosen on unseen images."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vitscope.progress import Progress, Work

PENALTIES = (300.0, 30.0, 3.0, 0.3)
"""On half the squared weights, beside the sum of the losses. The strongest is first; each fit starts the next."""
_ROUNDS, _ITERATIONS_PER_ROUND = 10, 20


@dataclass(frozen=True, eq=False)
class Probe:
    weight: Tensor
    bias: Tensor
    penalty: float
    unseen_guesses: np.ndarray
    """For each image that was held back, by a fit that had not seen it."""


def fit_probe(
    features: Tensor, targets: Tensor, class_weights: Tensor, folds: np.ndarray, learn_from: np.ndarray
) -> Work[Probe]:
    """`folds` numbers the images to hold back in turn; -1 never is. The last fit takes those in `learn_from`."""
    mean = features[learn_from].mean(dim=0)
    spread = features[learn_from].std(dim=0, correction=0)
    spread = spread + 0.1 * spread.mean() + 1e-8  # a feature that is almost constant must not be blown up
    scaled = (features - mean) / spread
    turns = [fold for fold in np.unique(folds) if fold >= 0 and (folds != fold).any()]
    logits = torch.zeros(len(PENALTIES), len(features), len(class_weights), device=features.device)
    total = (len(turns) + 1) * len(PENALTIES)

    def path(rows: np.ndarray, penalties: tuple[float, ...], done: int) -> Work[list[tuple[Tensor, Tensor]]]:
        weight = scaled.new_zeros(len(class_weights), scaled.shape[1], requires_grad=True)
        bias, fits = scaled.new_zeros(len(class_weights), requires_grad=True), []
        inputs, wanted = scaled[rows], targets[rows]
        for number, penalty in enumerate(penalties):
            solver = torch.optim.LBFGS(
                [weight, bias],
                max_iter=_ITERATIONS_PER_ROUND,
                history_size=10,
                tolerance_grad=1e-4,
                line_search_fn="strong_wolfe",
            )

            def objective(penalty: float = penalty, solver: torch.optim.LBFGS = solver) -> Tensor:
                solver.zero_grad()
                loss = F.cross_entropy(F.linear(inputs, weight, bias), wanted, class_weights, reduction="sum")
                loss = (loss + penalty / 2 * weight.square().sum() + 1e-2 * bias.square().sum()) / len(inputs)
                loss.backward()
                return loss

            previous = float("inf")
            for _ in range(_ROUNDS):
                loss = float(solver.step(objective).detach())
                yield Progress(done + number, total)
                if previous - loss < 1e-3 * loss:
                    break
                previous = loss
            fits.append((weight.detach().clone(), bias.detach().clone()))
        return fits

    for turn, fold in enumerate(turns):
        for number, fit in enumerate((yield from path(folds != fold, PENALTIES, turn * len(PENALTIES)))):
            unseen = torch.from_numpy(folds == fold)
            logits[number, unseen] = F.linear(scaled[unseen], *fit)
    held = torch.from_numpy(folds >= 0)
    # By the loss and not by the accuracy, which is coarse, and would flatter the figure that is reported.
    best = int(np.argmin([float(F.cross_entropy(each[held], targets[held], class_weights)) for each in logits]))
    weight, bias = (yield from path(learn_from, PENALTIES[: best + 1], total - len(PENALTIES)))[-1]
    weight = weight / spread
    return Probe(weight, bias - weight @ mean, PENALTIES[best], logits[best, held].argmax(dim=1).cpu().numpy())
