import pytest
import torch

from vitscope import VitscopeError
from vitscope.engines import devices
from vitscope.engines.devices import choose_device


@pytest.fixture
def machine(monkeypatch):
    def pretend(cuda, mps):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)

    return pretend


@pytest.mark.parametrize(("cuda", "mps", "expected"), [(1, True, "cuda"), (0, True, "mps"), (0, False, "cpu")])
def test_auto_takes_cuda_then_mps_then_the_cpu(machine, cuda, mps, expected):
    machine(cuda, mps)
    assert choose_device("auto").type == expected


@pytest.mark.parametrize(
    ("cuda", "name", "message"),
    [
        (0, "cuda", "CUDA is not"),
        (2, "cuda:2", "last GPU is cuda:1"),
        (0, "mps", "MPS is not"),
        (1, "tpu", "no device"),
    ],
)
def test_an_absent_device_is_never_replaced_in_silence(machine, cuda, name, message):
    machine(cuda, False)
    with pytest.raises(VitscopeError, match=message):
        choose_device(name)


@pytest.mark.parametrize(("installer", "words"), [(False, "--torch-backend=auto"), (True, "pytorch=*=cuda*")])
def test_doctor_gives_the_command_for_an_unused_nvidia_gpu(cli, machine, monkeypatch, tmp_path, installer, words):
    machine(0, False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices.shutil, "which", lambda _: None)
    assert cli("doctor", "--json").json["gpu_remedy"] is None
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    monkeypatch.setattr(devices.sys, "prefix", str(tmp_path))
    for name in ("_conda", "_conda.exe") * installer:
        (tmp_path / name).touch()
    assert words in cli("doctor").out
