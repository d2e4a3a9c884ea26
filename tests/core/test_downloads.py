import threading
from dataclasses import replace

import pytest

from vitscope import VitscopeError
from vitscope.catalog.entries import Preprocessing, Weights
from vitscope.errors import DownloadError
from vitscope.models.downloads import cached_file, download
from vitscope.progress import finish

WEIGHTS = Weights("test", Preprocessing(), "tests/big")
CONTENT = bytes(range(256)) * 100_000


@pytest.fixture(params=["hub", "address"])
def source(hub, request):
    hub.publish("tests/big", "model.safetensors", CONTENT)
    return WEIGHTS if request.param == "hub" else replace(WEIGHTS, url=hub.url + next(iter(hub.files)))


def leftovers(hub):
    return [path for path in hub.cache.parent.rglob("*") if path.is_file() and path.stat().st_size > 1000]


def test_a_download_reports_its_size_and_then_needs_no_network(source, request):
    reports = []
    path = finish(download(source), reports.append)
    assert path.read_bytes() == CONTENT
    assert (reports[-1].done, reports[-1].total, reports[-1].unit) == (len(CONTENT), len(CONTENT), "bytes")
    request.getfixturevalue("no_network")
    assert finish(download(source)) == cached_file(source) == path


def test_a_cancel_leaves_nothing(source, hub):
    hub.flowing.clear()
    work = download(source)
    next(progress for progress in work if progress.done)
    threading.Timer(0.2, hub.flowing.set).start()
    work.close()
    assert cached_file(source) is None
    assert not leftovers(hub)


def test_a_cut_leaves_nothing_and_the_next_try_works(source, hub):
    hub.cut = True
    with pytest.raises(DownloadError, match="connection broke"):
        finish(download(source))
    assert cached_file(source) is None
    assert not leftovers(hub)
    hub.cut = False
    assert finish(download(source)).read_bytes() == CONTENT


def test_a_missing_file_is_named(source, hub):
    hub.files.clear()
    with pytest.raises(DownloadError, match=r"big.*404"):
        finish(download(source))


def test_offline_says_so(source, hub):
    hub.stop()
    with pytest.raises(DownloadError, match="cannot be reached"):
        finish(download(source))


def test_a_download_that_is_no_file_of_weights_is_not_kept(tiny, hub):
    (address,) = (address for address in hub.files if "/vit/" in address)
    whole, hub.files[address] = hub.files[address], b"<html>Please log in</html>" * 100
    with pytest.raises(VitscopeError, match="download has been removed"):
        tiny()
    assert not leftovers(hub)
    hub.files[address] = whole
    assert not tiny().random_weights


def test_downloaded_weights_can_be_removed(tiny, hub, cli):
    tiny()
    assert "On this machine" in cli("models").out
    assert cli("remove", "vit", "--json").json["freed"] > 100_000
    assert not leftovers(hub)
    assert "On this machine" not in cli("models").out
