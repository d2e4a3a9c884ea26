"""Running work on a model in a child process, which can be stopped at any moment and cannot stall the window."""

import gc
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, Any

import numpy as np
import torch

from vitscope.catalog.request import ModelRequest
from vitscope.environment import prepare_environment
from vitscope.errors import EngineError, VitscopeError
from vitscope.models.copying import copy_of
from vitscope.models.loading import load_model
from vitscope.models.memory import keep_to_gpu_memory
from vitscope.models.model import Model
from vitscope.models.saving import save_model
from vitscope.progress import Progress, Work, finish


def in_child(function: str, model: Model, sample: np.ndarray | None = None, **options: Any) -> Work[Any]:
    """Run `function(model, sample, **options)`, which is named as "module:function" so that only the child imports it.

    The options and the result travel as JSON. An option may also be a module's own function.
    """
    if not model.entry.can_be_built:
        return (yield from _in_this_process(function, model, sample, options))
    with tempfile.TemporaryDirectory(prefix="vitscope-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        progress = Progress(0, stage="Starting")
        yield progress
        save_model(model, folder)
        if sample is not None:
            np.save(folder / "sample.npy", sample)
        about = {"title": model.title, "random_weights": model.random_weights}
        order: dict[str, Any] = {"function": function, "options": options, "model": about}
        order |= {"device": str(model.device), "threads": torch.get_num_threads()}
        (folder / "order.json").write_text(json.dumps(order, default=_function_name))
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


def _in_this_process(function: str, model: Model, sample: np.ndarray | None, options: Mapping[str, Any]) -> Work[Any]:
    """A child could not build the user's own module, whose code only this process has."""
    work = resolve_name(function)(replace(model, network=copy_of(model.network)), sample, **options)
    try:
        return (yield from work)
    except Exception as error:
        raise EngineError(first_line(error)) from error


def _function_name(function: Callable[..., Any]) -> dict[str, str]:
    return {"callable": f"{function.__module__}:{function.__qualname__}"}


def _named_function(value: dict[str, Any]) -> Any:
    return resolve_name(value["callable"]) if value.keys() == {"callable"} else value


def _forward(stream: IO[bytes], lines: queue.SimpleQueue[bytes]) -> None:
    for line in stream:
        lines.put(line)
    lines.put(b"")


def _next_message(lines: queue.SimpleQueue[bytes]) -> Mapping[str, Any] | None:
    """Read the next message. It is empty if there is none yet, and None at the end."""
    try:
        line = lines.get(timeout=0.03)
    except queue.Empty:
        return {}
    return json.loads(line) if line.endswith(b"\n") else None


def first_line(error: BaseException) -> str:
    """Word an error in one line. The exporter's run to pages, and their cause is at the end of the chain."""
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
    order = json.loads((folder / "order.json").read_text(), object_hook=_named_function)
    torch.set_num_threads(order["threads"])
    try:
        device = torch.device(order["device"])
        keep_to_gpu_memory(device)
        model = replace(finish(load_model(ModelRequest(str(folder)), device)), **order["model"])
        sample = np.load(path) if (path := folder / "sample.npy").exists() else None
        work = resolve_name(order["function"])(model, sample, **order["options"])
        send(result=finish(work, lambda at: send(done=at.done, total=at.total, unit=at.unit, stage=at.stage)))
    except Exception as error:
        send(error=first_line(error))


if __name__ == "__main__":
    prepare_environment()
    gc.freeze()  # the exporter makes many objects, and each collection would walk torch's too
    _serve(Path(sys.argv[1]))
