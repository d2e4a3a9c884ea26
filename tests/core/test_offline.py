"""Machines without a network, or behind a proxy."""

import json
import shutil

import pytest
import torch

import vitscope
from support.datasets import colour_files, ranked_files, write_tree
from support.files import DATA, SAMPLES, needs_data
from support.masks import blob_files
from support.videos import write_video
from support.words import SIGLIP
from vitscope.catalog.listing import BUNDLED_MODEL, find
from vitscope.data.url_downloads import download_url
from vitscope.preferences import choose_cache
from vitscope.progress import finish
from vitscope_app.cli.main import COMMANDS

CAT = SAMPLES / "cat.jpg"


def test_the_bundled_model_classifies_and_explains_a_whole_photo(no_network, cli):
    model, photo = vitscope.load(BUNDLED_MODEL), vitscope.read_image(CAT)
    assert model.random_weights is False
    assert model.classes[3] == "cat"
    assert model.predict([photo]).max() > 0.2
    assert model.explain(photo, "attention").box == pytest.approx((0, 0, *photo.size))
    assert next(row for row in cli("models", "--json").json if row["id"] == BUNDLED_MODEL)["weights"] == "bundled"
    assert "cannot be removed" in cli("remove", BUNDLED_MODEL).err
    weights = find(BUNDLED_MODEL).weights
    assert weights.bundled.stat().st_size == weights.size


def test_other_weights_of_the_bundled_architecture_keep_its_centre_crop(tmp_path):
    torch.save(vitscope.create_network(BUNDLED_MODEL).state_dict(), tmp_path / "own.pth")
    box = vitscope.load(BUNDLED_MODEL, tmp_path / "own.pth").explain(vitscope.read_image(CAT)).box
    assert box.width == pytest.approx(box.height, abs=8)


@needs_data
@pytest.mark.slow
@pytest.mark.parametrize("name", [BUNDLED_MODEL, f"{BUNDLED_MODEL}.muon"])
def test_the_bundled_model_has_the_accuracy_that_the_catalogue_states(cli, name):
    result = cli("evaluate", DATA / "cifar10.zip", "-m", name, "--json").json
    assert result["split"] == "test"
    assert result["top1"] >= 0.8
    assert 100 * result["top1"] == pytest.approx(find(name).weights.measured_top1, abs=0.03)


def test_with_the_weights_here_no_command_uses_the_network(cli, tiny, no_child, tmp_path, monkeypatch, request):
    data, colours = write_tree(tmp_path / "data", ranked_files(tiny())), write_tree(tmp_path / "own", colour_files())
    tiny("cnn")
    clip = write_video(tmp_path / "clip.mp4", 2)
    sites = write_tree(tmp_path / "sites", blob_files(3, "a/") | blob_files(3, "b/", 3))
    monkeypatch.chdir(tmp_path)
    request.getfixturevalue("no_network")
    commands = {
        "classify": [CAT, "-m", "vit", "--fast"],
        "explain": [CAT, "-m", "vit", "--out", "map.png"],
        "figure": [CAT, "-m", "vit", "--by", "heads", "--out", "grid.png"],
        "rank": [CAT, "-m", "vit"],
        "evaluate": [data, "-m", "vit", "--report", "report.html"],
        "compare": [data, "-m", "vit", "-m", "cnn"],
        "check": [data],
        "train": [colours, "-m", "vit", "--out", "run"],
        "similar": [CAT, data, "-m", "vit"],
        "search": ["red", colours, "-m", SIGLIP],
        "predict": [CAT, "-m", "vit"],
        "edits": [colours],
        "threshold": [colours, "-m", "run", "--unsure-below", "0.5"],
        "sort": [CAT, "-m", "run", "--out", "sorted"],
        "design": [],
        "ablate": [colours, "--part=depth", "--options=1,2", "--seeds=1", "--epochs=1"],
        "export": ["-m", "vit", "--out", "model.onnx"],
        "benchmark": ["-m", "vit", "--seconds", "0"],
        "profile": ["-m", "vit"],
        "models": [],
        "import": ["vit", "--name", "mine"],
        "save": ["-m", "vit", "--out", "vit.safetensors"],
        "remove": ["mine"],
        "doctor": [],
        "video": [clip, "-m", "vit", "--out", "marked.mp4"],
        "frames": [clip, "--out", "frames"],
        "track": [clip, "-m", "transcenter_small", "--out", "tracks.txt"],
        "federate": [sites, "--sites=folders", "-m", "vit", "--rounds=1", "--out", "shared"],
    }
    assert commands.keys() == COMMANDS.keys()
    assert {name: cli(name, *words).status for name, words in commands.items()} == dict.fromkeys(commands, 0)


def test_a_model_travels_as_one_file(cli, tiny, hub, tmp_path, request):
    file = tmp_path / "carried.safetensors"
    expected = cli("classify", CAT, "-m", "vit", "--json").json
    assert cli("save", "-m", "vit", "--out", file).status == 0
    assert cli("save", "-m", "vit", "--weights", "random", "--out", file).status == 2
    shutil.rmtree(hub.cache)
    request.getfixturevalue("no_network")
    assert cli("import", file, "--name", "here").status == 0
    assert [cli("classify", CAT, "-m", name, "--json").json for name in (file, "here")] == [expected] * 2


def test_the_chosen_cache_takes_weights_and_results_and_the_runs_stay(cli, tiny, hub, home, tmp_path):
    (cache := tmp_path / "big disk").mkdir()
    choose_cache(cache)
    assert cli("train", write_tree(tmp_path / "own", colour_files()), "-m", "vit").status == 0
    assert {path.name for path in cache.iterdir()} == {"hub", "results"}
    assert {path.name for path in home.iterdir()} == {"preferences.json", "runs"}
    assert not hub.cache.exists()
    assert json.loads((home / "preferences.json").read_text())["format_version"] == 1
    with pytest.raises(vitscope.VitscopeError, match="missing cannot be the cache"):
        choose_cache(tmp_path / "missing")


def test_downloads_go_through_the_system_s_proxy(tiny, hub, tmp_path, monkeypatch):
    """The server stands in for its own proxy, which is asked for whole addresses."""
    from huggingface_hub import close_session

    hub.publish_url("file", b"content")
    hub.files = {hub.url + path: content for path, content in hub.files.items()}
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", hub.url)
    close_session()
    try:
        assert finish(download_url(f"{hub.url}/file", tmp_path / "file")).read_bytes() == b"content"
        assert not tiny().random_weights
    finally:
        close_session()
