import json
from dataclasses import dataclass

import pytest

from vitscope_app.cli.main import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    def tell(*figures):
        """Past the capture, for the figures of the manual."""
        with capsys.disabled():
            print(*figures)

    run.tell = tell
    return run
