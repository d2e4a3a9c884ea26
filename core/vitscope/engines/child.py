"""Running work on a model in a child process, which can be stopped at any moment and cannot stall the window."""

import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch

from vitscope.catalog.request import Request
from vitscope.environment import prepare_environment
from vitscope.errors import EngineError, VitscopeError
from vitscope.models.loading import load_model
from vitscope.models.model import Model
from vitscope.models.saving import save_model
from vitscope.progress import Progress, Work, finish


def in_child(
    task: Callable[..., Work[Any]], model: Model, sample: np.ndarray | None = None, **options: Any
) -> Work[Any]:
    """Runs `task(model, sample, **options)`. The options and the result travel as JSON."""
    with tempfile.TemporaryDirectory(prefix="vitscope-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        progress = Progress(0, stage="Starting")
        yield progress
        save_model(model, folder)
        if sample is not None:
            np.save(folder / "sample.npy", sample)
        about = {"title": model.title, "random_weights": model.random_weights}
        order: dict[str, Any] = {"task": [task.__module__, task.__name__], "options": options, "model": about}
        order |= {"device": str(model.device), "threads": torch.get_num_threads()}
        (folder / "order.json").write_text(json.dumps(order))
        # The child finds the packages where this process does, and leaves its scraps where they are cleared away.
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "TMPDIR": name}
        with (
            (folder / "log").open("wb") as log,
            subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            ) as child,
        ):
            lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
            reader = threading.Thread(target=_forward, args=(child.stdout, lines), name="vitscope-child", daemon=True)
            reader.start()
            try:
                while (message := _next_message(lines)) is not None:
                    if "result" in message:
                        return message["result"]
                    if "error" in message:
                        raise EngineError(message["error"])
                    progress = Progress(**message) if message else progress
                    yield progress
            finally:
                child.kill()
                reader.join()
        last = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2][:300]
        raise EngineError(f"the helper process ended early, perhaps for lack of memory. {last}".strip())


def _forward(stream: IO[bytes], lines: queue.SimpleQueue[bytes]) -> None:
    for line in stream:
        lines.put(line)
    lines.put(b"")


def _next_message(lines: queue.SimpleQueue[bytes]) -> Mapping[str, Any] | None:
    """Empty if there is none yet, and None at the end."""
    try:
        line = lines.get(timeout=0.03)
    except queue.Empty:
        return {}
    return json.loads(line) if line.endswith(b"\n") else None


def first_line(error: BaseException) -> str:
    """The exporter's errors run to pages, and the cause is at the end of the chain."""
    while error.__cause__ is not None and not isinstance(error, VitscopeError):
        error = error.__cause__
    return (
        str(error)
        if isinstance(error, VitscopeError)
        else f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
    )


def _serve(folder: Path) -> None:
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints goes to the log

    def send(**message: Any) -> None:
        print(json.dumps(message), file=channel, flush=True)

    def end_with_parent() -> None:
        os.read(0, 1)
        os._exit(1)

    if os.name != "nt":  # there, a thread that waits on a pipe keeps libraries from loading
        threading.Thread(target=end_with_parent, daemon=True).start()
    order = json.loads((folder / "order.json").read_text())
    torch.set_num_threads(order["threads"])
    try:
        model = replace(finish(load_model(Request(str(folder)), torch.device(order["device"]))), **order["model"])
        sample = np.load(path) if (path := folder / "sample.npy").exists() else None
        work = getattr(import_module(order["task"][0]), order["task"][1])(model, sample, **order["options"])
        send(
            result=finish(
                work, lambda at: send(done=at.done, total=at.total, unit=at.unit, partial=at.partial, stage=at.stage)
            )
        )
    except Exception as error:
        send(error=first_line(error))


if __name__ == "__main__":
    prepare_environment()
    _serve(Path(sys.argv[1]))
