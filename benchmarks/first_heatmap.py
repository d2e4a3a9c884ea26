"""From the launch to a photo's heatmap, beside a script of timm and pytorch-grad-cam (`pip install grad-cam`)."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from safetensors.torch import save_file

import vitscope
from harness import SAMPLES, heading, milliseconds, report
from vitscope.catalog.listing import DEFAULT_MODEL

ROUNDS = 3
WINDOW = """
import os, sys
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QMainWindow, QWidget
def show(window):
    QWidget.show(window)
    def end_once_drawn():
        if window.inspect.stage.view.heatmap:
            window.repaint()
            os._exit(0)
    QTimer(window, interval=20, timeout=end_once_drawn).start()
QMainWindow.show = show
from vitscope_app.cli.main import main
main([sys.argv[1]])
"""
COMMAND = """
import sys
from vitscope_app.cli.main import main
sys.exit(main(["explain", sys.argv[1], "--out", "heatmap.png"]))
"""
PEER = """
import sys
import numpy as np, timm
from PIL import Image
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.image import show_cam_on_image
model = timm.create_model("vit_base_patch16_224", pretrained=True, pretrained_cfg_overlay={"file": "vit.safetensors"})
photo = Image.open(sys.argv[1]).convert("RGB")
pixels = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(photo)[None]
cam = GradCAM(model.eval(), [model.blocks[-1].norm1], lambda x: x[:, 1:].mT.unflatten(2, (14, 14)))
heat = cam(pixels, targets=None)[0]
Image.fromarray(show_cam_on_image(np.float32(photo.resize((224, 224))) / 255, heat, use_rgb=True)).save("peer.png")
"""


def start(script: str, folder: str) -> None:
    subprocess.run([sys.executable, "-c", script, SAMPLES[0]], check=True, timeout=300, cwd=folder, capture_output=True)


if __name__ == "__main__":
    heading(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        save_file(vitscope.load(DEFAULT_MODEL, device="cpu").network.state_dict(), Path(folder, "vit.safetensors"))
        rounds = [[milliseconds(start, each, folder) for each in (WINDOW, COMMAND, PEER)] for _ in range(ROUNDS + 1)]
    window, command, peer = map(statistics.median, zip(*rounds[1:], strict=True))
    for name, ours in (("The window", window), ("vitscope explain", command)):
        report(f"{name}, median of {ROUNDS}", ours, "the script", peer, "ms", limit=0.7)
