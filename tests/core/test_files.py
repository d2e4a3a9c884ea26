import csv

import pytest

from vitscope import VitscopeError
from vitscope.files import replacing, write_csv


def test_names_stay_text_in_a_table(tmp_path):
    write_csv(tmp_path / "t.csv", ["name", "value"], [["=1+1.png", -2], ['a,"b"\né.png', 0.5]])
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[1:] == [["'=1+1.png", "-2"], ['a,"b"\né.png', "0.5"]]


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "old.txt").write_text("old")
    with pytest.raises(VitscopeError, match=r"old.txt: No space"), replacing(tmp_path / "old.txt") as draft:
        draft.write_text("ne")
        raise OSError(28, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
