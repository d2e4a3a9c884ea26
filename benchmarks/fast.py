"""Fast beside a plain timm loop in float32 and OpenVINO in int8, all from the files to the predictions.

fast.py IMAGENET.zip    with trained weights, on photos
fast.py                 with random weights, on generated images: for timing a GPU
"""

import argparse
import io
import json
import subprocess
import tempfile
import time
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image

from generated import write_dataset
from harness import heading, milliseconds, opened, report_gain
from vitscope.catalog.listing import DEFAULT_MODEL
from vitscope.catalog.request import RANDOM, ModelRequest
from vitscope.data.dataset import Dataset
from vitscope.data.prefetch import in_batches
from vitscope.inference.devices import choose_device, describe_device
from vitscope.inference.engine import Engine
from vitscope.inference.kinds import saturates_int8
from vitscope.inference.opening import open_engine
from vitscope.inference.outputs import run_model
from vitscope.inference.samples import dataset_sample
from vitscope.inference.speed import Speed
from vitscope.models.loading import load_model
from vitscope.models.model import Model
from vitscope.progress import finish
from vitscope.tasks.classification.task import Classification
from vitscope.tasks.matching import match_classes

DEVICE, ROUNDS, MERGE, CALIBRATION = choose_device(), 5, 14, 32
# By model and tokens merged: the target without VNNI, and with it.
TARGETS = {DEFAULT_MODEL: {0: (2, 4), MERGE: (3, 6)}, "resnet50": {0: (1.5, 2.5)}}


class PlainLoop:
    def __init__(self, model: Model, dataset: Dataset) -> None:
        seen = model.preprocessing
        self._network, self._names, self._zip = model.network, dataset.names, zipfile.ZipFile(dataset.request.data)
        self._transform = timm.data.create_transform(
            seen.size, interpolation=seen.interpolation, mean=seen.mean, std=seen.std, crop_pct=seen.crop_fraction
        )
        sizes = (1, 4, 16) if DEVICE.type == "cpu" else (32, 64, 128, 256)
        self.run(np.arange(2), 1)
        self.batch = min(sizes, key=lambda size: milliseconds(self.run, np.arange(max(sizes)), size))

    @torch.inference_mode()
    def run(self, images: np.ndarray, batch: int) -> np.ndarray:
        tops = []
        for part in in_batches(images, batch):
            photos = [Image.open(io.BytesIO(self._zip.read(self._names[image]))).convert("RGB") for image in part]
            tops += self._network(torch.stack([*map(self._transform, photos)]).to(DEVICE)).argmax(dim=1).tolist()
        return np.array(tops)


def product_rate(int8: bool) -> float:
    """The GMACs per second of a large square product and nothing else, on all cores."""
    side = 2048
    if int8:
        from onnx import TensorProto, helper, numpy_helper

        from vitscope.models.onnx_models import open_session

        a, b = np.ones((side, side), np.uint8), numpy_helper.from_array(np.ones((side, side), np.int8), "b")
        ends = [
            [helper.make_tensor_value_info(*each, a.shape)]
            for each in (("a", TensorProto.UINT8), ("c", TensorProto.INT32))
        ]
        graph = helper.make_graph([helper.make_node("MatMulInteger", ["a", "b"], ["c"])], "product", *ends, [b])
        made = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 20)])
        session = open_session(made.SerializeToString(), torch.get_num_threads())
        return side**3 / 1e6 / min(milliseconds(session.run, None, {"a": a}) for _ in range(20))
    square = torch.ones(side, side, device=DEVICE)
    return side**3 / 1e6 / min(milliseconds(lambda: float((square @ square)[0, 0])) for _ in range(20))


class OpenVino:
    """It runs in `openvino_peer.py`, on timm's plain graph, and reads the files itself."""

    def __init__(self, python: str, model: Model, dataset: Dataset, folder: Path) -> None:
        seen, self._names, graph = model.preprocessing, dataset.names, str(folder / "plain.onnx")
        torch.onnx.export(model.network, (torch.zeros(1, *seen.input_shape),), graph, verbose=False)
        command = [python, str(Path(__file__).with_name("openvino_peer.py"))]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        job = {name: getattr(seen, name) for name in ("size", "fit", "crop_fraction", "interpolation", "mean", "std")}
        job |= {"zip": dataset.request.data, "graph": graph, "is_transformer": "resnet" not in model.entry.id}
        self.name = self._ask(job | {"calibration": self._names[:: len(dataset) // CALIBRATION][:CALIBRATION]})

    def run(self, images: np.ndarray) -> list[int]:
        return self._ask([self._names[image] for image in images])

    def _ask(self, question: object) -> Any:
        print(json.dumps(question), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


def top_classes(engine: Engine, dataset: Dataset, images: np.ndarray) -> list[int]:
    outputs = finish(run_model(engine, dataset, images, Classification().record_format(engine.model), fresh=True))
    return outputs.records["top"][:, 0].tolist()


def measure(name: str, dataset: Dataset, flags: argparse.Namespace, folder: Path) -> None:
    model = finish(load_model(ModelRequest(name, None if flags.data else RANDOM), DEVICE))
    chosen = np.linspace(0, len(dataset) - 1, flags.limit or len(dataset)).round().astype(int)
    plain, engines = PlainLoop(model, dataset), {}
    for merge in [0] if flags.no_merging else TARGETS[name]:
        started, sample = time.perf_counter(), dataset_sample(dataset, chosen)
        engines[merge] = finish(open_engine(model, Speed(True, merge), sample, Classification().agreement(model)))
        print(f"  {model.title}: prepared in {time.perf_counter() - started:.0f} s.", *engines[merge].notes)
    timm_name = f"timm, batch {plain.batch}"
    runners = {timm_name: lambda images: plain.run(images, plain.batch).tolist()}
    runners |= {engine.name: partial(top_classes, engine, dataset) for engine in engines.values()}
    if peer := flags.openvino and OpenVino(flags.openvino, model, dataset, folder):
        runners[peer.name] = peer.run
    seconds, tops = dict.fromkeys(runners, 0.0), {key: [] for key in runners}
    for images in np.array_split(chosen, ROUNDS):  # in turns, so that a change in the machine's speed falls on all
        for key, run in runners.items():
            started = time.perf_counter()
            tops[key] += run(images)
            seconds[key] += time.perf_counter() - started
    speeds = {key: len(chosen) / each for key, each in seconds.items()}
    for merge, engine in engines.items():
        least = TARGETS[name][merge][not saturates_int8()] if DEVICE.type == "cpu" else 2
        report_gain(engine.name, speeds[engine.name], timm_name, speeds[timm_name], least)
        if not merge and DEVICE.type == "cpu":
            rate, peak = model.entry.macs * speeds[engine.name] / 1e9, product_rate("int8" in engine.name)
            print(f"    {rate:.0f} of the model's GMACs per second: {rate / peak:.0%} of a bare product's {peak:.0f}")
    if peer:
        report_gain(engines[0].name, speeds[engines[0].name], peer.name, speeds[peer.name], 1)
        peer.process.communicate()
    if flags.data:
        pairings = match_classes(dataset, "all", model.labels).pairings
        truth = np.array([pairings[number].output for number in dataset.labels[chosen]])
        for key, found in tops.items():
            shares = np.mean(np.equal([truth, tops[timm_name]], found), axis=1)
            print("    {}: top-1 {:.2%}, and timm's top class on {:.2%}".format(key, *shares))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?")
    parser.add_argument("models", nargs="*", default=[*TARGETS])
    parser.add_argument("--openvino", metavar="PYTHON", help="of the environment that openvino_peer.py describes")
    parser.add_argument("--limit", type=int, help="take so many images, evenly spread")
    parser.add_argument("--no-merging", action="store_true")
    given = parser.parse_args()
    heading(f"{__doc__.splitlines()[0]}\n{describe_device(DEVICE)}")
    with tempfile.TemporaryDirectory() as scratch:
        data = opened(given.data or write_dataset(Path(scratch, "data.zip"), 5000, side=256))
        for each in given.models:
            measure(each, data, given, Path(scratch))
