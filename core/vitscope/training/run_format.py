"""A run's record, and how `run.json` stores it. Imports no torch."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vitscope.catalog.entries import ANOMALY, CLASSIFY, DETECT, SEGMENT
from vitscope.catalog.request import MODEL_REQUEST
from vitscope.catalog.stored import RUN_RECORD
from vitscope.data.dataset import DATA_REQUEST
from vitscope.errors import VitscopeError
from vitscope.files import replacing
from vitscope.measure.roc import Auroc
from vitscope.measure.statistics import Proportion
from vitscope.measure.track_metrics import TrackCounts
from vitscope.schema import DAMAGE, TUPLE, Codec, Format, Key, Schema, by_name, list_of, optional
from vitscope.tasks.anomaly.scores import IMAGE_AUROC, DetectorFigures, DetectorResult
from vitscope.tasks.classification.multi_label.metrics import LabelFigures
from vitscope.tasks.classification.multi_label.run_result import MultiLabelResult
from vitscope.tasks.classification.run_result import RunResult
from vitscope.tasks.detection.scores import (
    AP,
    AP50,
    BY_CHANCE,
    PLACED,
    BoxFigures,
    BoxResult,
    ClassFigures,
    PatchResult,
)
from vitscope.tasks.results import RunScores
from vitscope.tasks.segmentation.scores import DICE, IOU, ClassOverlap, MaskFigures, MaskResult
from vitscope.training.recipes import Augmentation, Recipe
from vitscope.training.settings import TrainSettings

PRETRAINING = "pre-training"
_FIGURES = {
    CLASSIFY: ("Top-1", "Balanced accuracy"),
    "multi-label": ("Mean AP", "F1"),
    ANOMALY: (IMAGE_AUROC, ""),
    DETECT: (AP, AP50),
    SEGMENT: (DICE, IOU),
    PRETRAINING: (PLACED, BY_CHANCE),
}


@dataclass(frozen=True)
class EpochMetrics:
    number: int
    loss: float
    val_loss: float
    val_top1: float
    val_balanced: float
    """Other kinds of run keep their own two figures here. An anomaly detector has only losses, and 0 for both."""
    seconds: float
    """They count the training so far, without pauses."""
    images_per_second: float


@dataclass
class RunRecord:
    settings: TrainSettings
    model_title: str
    started: str
    versions: dict[str, str]
    device: str
    precision: str
    classes: list[str]
    preprocessing: dict[str, Any]
    data_title: str
    data_fingerprint: str
    images: dict[str, int]
    recipe: Recipe | None
    """It is None in Quick mode."""
    history: list[EpochMetrics] = field(default_factory=list)
    best_epoch: int | None = None
    seconds: float = 0.0
    result: RunScores | None = None
    problem: str | None = None
    """It says why the run failed."""
    notes: list[str] = field(default_factory=list)
    grouping: str | None = None
    """It names how the images were grouped. A run of the first release has None."""
    groups: int | None = None

    multi_label: bool = False

    @property
    def kind(self) -> str:
        """Name the figures that it has: those of its task, or of several labels."""
        if self.settings.pretrain:
            return PRETRAINING
        return "multi-label" if self.multi_label else self.settings.task

    @property
    def score_name(self) -> str:
        """Name the result's `score`."""
        return _FIGURES[self.kind][0]

    @property
    def second_score_name(self) -> str:
        """Name each epoch's `val_balanced`."""
        return _FIGURES[self.kind][1]

    @property
    def validates_score(self) -> bool:
        """Say whether each epoch has a score, beside its loss. A detector has no faults to get one from."""
        return self.kind != ANOMALY

    @property
    def summary(self) -> str:
        return f"{self.settings.title} · {self.model_title} · {self.data_title}"


# Version 2 splits by groups, and may use Muon. A reader of version 1 would resume such a run in another way.
# Version 3 adds the task, and only a run of another task than classification is written in it.
RUN_FORMAT = Format("run", migrations=[dict, dict])
SETTINGS = Schema(
    TrainSettings,
    {
        "data": Key("data", DATA_REQUEST),
        "model": Key("model", MODEL_REQUEST),
        "mode": "mode",
        "seed": "seed",
        "epochs": "epochs",
        "batch_size": "batch_size",
        "learning_rate": "learning_rate",
        "size": Key("size", TUPLE),
        "fit": "fit",
        "flips": "flips",
        "crops": "crops",
        "teacher": "teacher",
        "distillation": "distillation",
        "precision": "precision",
        "limit": "limit",
        "fast": Key("fast", default=False),
        "patch_losses": Key("patch_losses", TUPLE, default=()),
        "keep_rate": Key("keep_rate", default=None),
        "bits": Key("bits", default=None),
        "freeze": Key("freeze", default=False),
        "sampling_ratio": Key("sampling_ratio", default=None),
        "task": Key("task", default=CLASSIFY, omit_default=True),
        "good": Key("good", default=None, omit_default=True),
        "false_alarm_rate": Key("false_alarm_rate", default=None, omit_default=True),
        "pretrain": Key("pretrain", default=False, omit_default=True),
        "ssmctb": Key("ssmctb", default=None, omit_default=True),
    },
)
AUGMENTATION = Schema(
    Augmentation,
    {
        "flips": "flips",
        "smallest_crop": "smallest_crop",
        "shift": "shift",
        "warp": "warp",
        "jitter": "jitter",
        "rand_augment": "rand_augment",
        "mixup": "mixup",
        "cutmix": "cutmix",
        "erasing": "erasing",
    },
)
RECIPE = Schema(
    Recipe,
    {
        "epochs": "epochs",
        "batch_size": "batch_size",
        "learning_rate": "learning_rate",
        "warm_up": "warm_up",
        "augmentation": Key("augmentation", AUGMENTATION),
        "weight_decay": "weight_decay",
        "layer_decay": "layer_decay",
        "head_rate": "head_rate",
        "smoothing": "smoothing",
        "drop_path": "drop_path",
        "repeats": "repeats",
        "optimiser": Key("optimiser", default="adamw", omit_default=True),
    },
)
EPOCH = Schema(
    EpochMetrics,
    {
        "number": "number",
        "loss": "loss",
        "val_loss": "val_loss",
        "val_top1": "val_top1",
        "val_balanced": "val_balanced",
        "seconds": "seconds",
        "images_per_second": "images_per_second",
    },
)
RESULT = Schema(
    RunResult,
    {
        "split": "split",
        "images": "images",
        "hits": "hits",
        "balanced_accuracy": "balanced_accuracy",
        "majority_baseline": "majority_baseline",
        "class_images": "class_images",
        "class_hits": "class_hits",
        "engine": "engine",
        "independent": Key("independent", default=None),
    },
)
LABEL_FIGURES = Schema(
    LabelFigures,
    {
        "images": "images",
        "images_right": "images_right",
        "class_images": "class_images",
        "class_predicted": "class_predicted",
        "class_hits": "class_hits",
        "class_ap": "class_ap",
        "independent": "independent",
    },
)
MULTI_LABEL_RESULT = Schema(
    MultiLabelResult, {"split": "split", "engine": "engine", "labels": Key("scores", LABEL_FIGURES)}
)
AUROC = Schema(Auroc, {"value": "value", "interval": Key("interval", TUPLE)})
PROPORTION = Schema(Proportion, {"hits": "hits", "count": "count", "independent": "independent"})
DETECTOR_FIGURES = Schema(
    DetectorFigures,
    {
        "threshold": "threshold",
        "image_auroc": Key("image_auroc", optional(AUROC)),
        "pixel_auroc": Key("pixel_auroc", optional(AUROC)),
        "false_alarms": Key("false_alarms", PROPORTION),
        "recall": Key("recall", PROPORTION),
        "recall_by_kind": Key("recall_by_kind", by_name(PROPORTION)),
    },
)
DETECTOR_RESULT = Schema(
    DetectorResult, {"split": "split", "engine": "engine", "detections": Key("scores", DETECTOR_FIGURES)}
)
CLASS_FIGURES = Schema(ClassFigures, {name: name for name in ("boxes", "ap", "ap50", "missed", "false")})
TRACK_COUNTS = Schema(
    TrackCounts, {name: name for name in ("truths", "predictions", "misses", "false", "switches", "under_own_id")}
)
BOX_FIGURES = Schema(
    BoxFigures,
    {
        "ap": "ap",
        "ap50": "ap50",
        "errors": Key("errors", TUPLE),
        "min_score": "min_score",
        "classes": Key("classes", by_name(CLASS_FIGURES)),
        "tracks": Key("tracks", optional(TRACK_COUNTS)),
    },
)
BOX_RESULT = Schema(
    BoxResult, {"split": "split", "images": "images", "engine": "engine", "boxes": Key("scores", BOX_FIGURES)}
)
PATCH_RESULT = Schema(PatchResult, {name: name for name in ("split", "images", "iou", "chance", "error")})
MASK_FIGURES = Schema(
    MaskFigures,
    {
        "dice": "dice",
        "iou": "iou",
        "dice_interval": Key("interval", TUPLE),
        "iou_interval": Key("iou_interval", TUPLE),
        "every_pixel": "every_pixel",
        "classes": Key("classes", by_name(Schema(ClassOverlap, {name: name for name in ("images", "dice", "iou")}))),
    },
)
MASK_RESULT = Schema(
    MaskResult, {"split": "split", "images": "images", "engine": "engine", "masks": Key("scores", MASK_FIGURES)}
)
RESULTS: dict[str, Schema[Any]] = {
    "hits": RESULT,
    "labels": MULTI_LABEL_RESULT,
    "detections": DETECTOR_RESULT,
    "boxes": BOX_RESULT,
    "masks": MASK_RESULT,
    "chance": PATCH_RESULT,
}
"""Each kind of `RunScores` has its schema here, under a key that no other kind stores."""
ANY_RESULT = Codec(
    lambda result: next(each for each in RESULTS.values() if each.record is type(result)).write(result),
    lambda stored: next((each for key, each in RESULTS.items() if key in stored), RESULT).read(stored),
)
RECORD = Schema(
    RunRecord,
    {
        "settings": Key("settings", SETTINGS),
        "model_title": "model_title",
        "started": "started",
        "versions": "versions",
        "device": "device",
        "precision": "precision",
        "classes": "classes",
        "preprocessing": "preprocessing",
        "data_title": "data_title",
        "data_fingerprint": "data_fingerprint",
        "images": "images",
        "recipe": Key("recipe", optional(RECIPE)),
        "history": Key("history", list_of(EPOCH)),
        "best_epoch": "best_epoch",
        "seconds": "seconds",
        "result": Key("result", optional(ANY_RESULT)),
        "problem": "problem",
        "notes": "notes",
        "grouping": Key("grouping", default=None),
        "groups": Key("groups", default=None),
        "multi_label": Key("multi_label", default=False, omit_default=True),
    },
)


def write_record(folder: Path, record: RunRecord) -> None:
    version = 2 if record.settings.task == CLASSIFY else 3
    with replacing(folder / RUN_RECORD) as draft:
        draft.write_text(json.dumps(RUN_FORMAT.stamp(RECORD.write(record), version), indent=1), encoding="utf-8")


def read_record(folder: Path) -> RunRecord:
    path = folder / RUN_RECORD
    try:
        return RECORD.read(RUN_FORMAT.upgrade(json.loads(path.read_bytes()), path))
    except DAMAGE as error:
        raise VitscopeError(f"{path}: the run's record is damaged ({error!r}).") from error
