"""The peer of fast.py: OpenVINO, with a graph that NNCF has quantised to int8. It needs an environment of its own:

python -m venv peer
peer/bin/pip install --no-deps openvino nncf
peer/bin/pip install "numpy<2.5" networkx ninja packaging psutil pydot rich safetensors scikit-learn tabulate pillow

That leaves out openvino-telemetry, which both can do without. The first line of input describes the job, and each
further one lists images of the zip. Each is answered with a line of JSON.
"""

import io
import json
import os
import sys
import zipfile
from typing import Any

import nncf
import numpy as np
import openvino
from PIL import Image


def read_pixels(archive: zipfile.ZipFile, name: str, job: dict[str, Any]) -> np.ndarray:
    photo, side = Image.open(io.BytesIO(archive.read(name))).convert("RGB"), job["size"]
    scale = int(side / job["crop_fraction"]) / min(photo.size)
    width, height = (side, side) if job["fit"] == "squash" else (round(each * scale) for each in photo.size)
    photo = photo.resize((width, height), Image.Resampling[job["interpolation"].upper()])
    left, top = (width - side) // 2, (height - side) // 2
    pixels = (np.asarray(photo)[top : top + side, left : left + side] / 255 - job["mean"]) / job["std"]
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def compile_int8(archive: zipfile.ZipFile, job: dict[str, Any]) -> openvino.CompiledModel:
    core = openvino.Core()
    network = core.read_model(job["graph"])
    network.reshape([1, 3, job["size"], job["size"]])
    examples = nncf.Dataset([read_pixels(archive, name, job) for name in job["calibration"]])
    kind = nncf.ModelType.TRANSFORMER if job["is_transformer"] else None
    quantised = nncf.quantize(network, examples, model_type=kind, subset_size=len(job["calibration"]))
    return core.compile_model(quantised, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})


def serve() -> None:
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # NNCF prints its progress
    job, tops = json.loads(sys.stdin.readline()), {}
    archive = zipfile.ZipFile(job["zip"])
    requests = openvino.AsyncInferQueue(compile_int8(archive, job))
    requests.set_callback(lambda request, name: tops.update({name: int(request.get_output_tensor(0).data.argmax())}))
    print(json.dumps(f"OpenVINO {openvino.__version__.split('-')[0]} int8"), file=channel, flush=True)
    for line in sys.stdin:
        for name in (names := json.loads(line)):
            requests.start_async([read_pixels(archive, name, job)], name)
        requests.wait_all()
        print(json.dumps([tops[name] for name in names]), file=channel, flush=True)


if __name__ == "__main__":
    serve()
