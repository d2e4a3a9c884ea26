import importlib.util
import subprocess
import sys

import pytest

from support.files import CHECKOUT


@pytest.fixture
def bootstrap(tmp_path, monkeypatch):
    """The script, in a checkout of its own, with pip and apt only recorded."""
    (tmp_path / "packaging").mkdir()
    for name in ("pyproject.toml", "packaging/constraints.txt", "packaging/bootstrap.py"):
        (tmp_path / name).write_bytes((CHECKOUT / name).read_bytes())
    spec = importlib.util.spec_from_file_location("bootstrap", tmp_path / "packaging/bootstrap.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.PYTHON.parent.mkdir(parents=True)
    module.PYTHON.touch()
    module.commands = []
    monkeypatch.setattr(module, "run", module.commands.append)
    monkeypatch.setattr(module.subprocess, "call", lambda command, **_: module.commands.append(command) or 0)
    return module


def test_an_install_holds_until_the_requirements_change(bootstrap):
    assert not bootstrap.is_installed(False)
    bootstrap.install(False)
    assert "packaging/constraints.txt" in bootstrap.commands[-1]
    assert (bootstrap.is_installed(False), bootstrap.is_installed(True)) == (True, False)
    bootstrap.install(True)
    assert bootstrap.is_installed(False)
    bootstrap.CONSTRAINTS.write_text("numpy==9")
    assert not bootstrap.is_installed(False)


def test_an_interrupted_install_is_finished_by_the_next_run(bootstrap, monkeypatch):
    packages = bootstrap.VENV / "lib/python3.11/site-packages"

    def interrupted(command):
        for name in ("whole-1.dist-info", "half-1.dist-info"):
            (packages / name).mkdir(parents=True)
        (packages / "whole-1.dist-info/INSTALLER").touch()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(bootstrap, "run", interrupted)
        assert bootstrap.main(["run"]) == 130
    assert not bootstrap.is_installed(False)
    bootstrap.install(False)
    assert [path.name for path in packages.iterdir()] == ["whole-1.dist-info"]


@pytest.mark.parametrize("prefix", [None, []], ids=["user", "root"])
def test_missing_qt_libraries_are_installed_or_named(bootstrap, monkeypatch, capsys, prefix):
    monkeypatch.setattr(bootstrap, "missing_qt_libraries", lambda: [] if bootstrap.commands else ["libEGL.so.1"])
    monkeypatch.setattr(bootstrap.shutil, "which", lambda name: name == "apt-get")
    monkeypatch.setattr(bootstrap, "root_prefix", lambda: prefix)
    bootstrap.provide_qt_libraries()
    assert ("sudo apt-get install libegl1" in capsys.readouterr().err) == (prefix is None)
    assert any("libegl1" in command for command in bootstrap.commands) == (prefix is not None)


def test_it_needs_only_the_standard_library():
    result = subprocess.run([sys.executable, "-S", "-I", CHECKOUT / "packaging/bootstrap.py"], capture_output=True)
    assert (result.returncode, result.stdout) == (2, b"")
    assert b"bootstrap.py run" in result.stderr
