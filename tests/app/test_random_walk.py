"""A seeded user who presses everything, and rarely waits."""

import random
import threading
from collections import Counter

import numpy as np
import psutil
import pytest
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QAction, QDesktopServices
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractScrollArea,
    QApplication,
    QComboBox,
    QFileDialog,
    QInputDialog,
    QMessageBox,
    QSlider,
    QTabBar,
)

import vitscope
from support.datasets import colour_files, ranked_files, write_tree, write_zip
from support.files import SAMPLES
from support.tour import controls, use_tiny_models
from vitscope.catalog import listing
from vitscope.catalog.request import ModelRequest
from vitscope_app.window.widgets.dataset_bar import DatasetPage
from vitscope_app.window.widgets.model_picker import ModelPicker

MODELS = ("vit", "other-vit", "cnn", "backbone")
KEYS = [
    getattr(Qt.Key, f"Key_{name}") for name in ("Left", "Right", "Up", "Down", "Escape", "Return", "Plus", "0", "1")
]


class Walker:
    def __init__(self, open_window, paths, rng):
        self._open_window, self.paths, self.rng = open_window, paths, rng
        self.window = open_window()

    def open(self):
        self.window.shell.open_paths([self.rng.choice(self.paths)])

    def switch(self):
        self.rng.choice(list(self.window.shell.rail.buttons.values())).click()

    def cancel(self):
        self.rng.choice(self.window.shell.status.chips).cancel.click()

    def resize(self):
        self.window.shell.resize(self.rng.randint(800, 1700), self.rng.randint(500, 1000))

    def wait(self):
        self.window.qtbot.wait(self.rng.choice([20, 100, 400]))

    def menu(self):
        self._trigger(QAction.menu(self.rng.choice(self.window.shell.menuBar().actions())))

    def point(self):
        view, rng = self.window.view, self.rng
        if view.isVisible():
            self.window.hover(rng.uniform(0, 400), rng.uniform(0, 300))
            self.window.click(view, self._somewhere(view))
            QTest.keyClick(view, rng.choice(KEYS))

    def press(self):
        dialog, rng = QApplication.activeModalWidget(), self.rng
        if dialog and rng.random() < 0.3:
            dialog.close()
            return
        control = rng.choice([each for each in controls(dialog or self.window.shell) if each.isEnabled()])
        if isinstance(control, ModelPicker):
            control.popup.chosen.emit(rng.choice(MODELS))
        elif isinstance(control, QAbstractButton):
            self._trigger(control.menu()) if getattr(control, "menu", bool)() else control.click()
        elif isinstance(control, QComboBox | QTabBar) and control.count():
            index = rng.randrange(control.count())
            if isinstance(control, QTabBar):
                control.setCurrentIndex(index)
            elif control.model().flags(control.model().index(index, 0)) & Qt.ItemFlag.ItemIsEnabled:
                control.setCurrentIndex(index)
                control.activated.emit(index)
        elif isinstance(control, QSlider):
            control.setValue(rng.randint(control.minimum(), control.maximum()))
        elif isinstance(control, QAbstractScrollArea):
            self.window.click(control.viewport(), self._somewhere(control.viewport()))
            QTest.keyClick(control, rng.choice(KEYS))
        else:
            QTest.keyClick(control, rng.choice(KEYS))

    def restart(self):
        """In the middle of whatever is going on."""
        self.close()
        self.window = self._open_window(None)

    def close(self):
        while dialog := QApplication.activeModalWidget():
            dialog.close()
        assert not self.window.shell.failure.isVisible()
        self.window.shell.close()  # it first saves the edits that are under way
        self.window.until(self.window.shell.isHidden)

    def check(self):
        """What is shown is what the model that is named gives for the image, or the data, that is named."""
        window, session = self.window, self.window.session
        for job in [job for job in session.runner.jobs if job.on_cancel and "Loading" not in str(job.title)]:
            session.runner.cancel(job)
        window.shell.show_workspace("Inspect").tabs.setCurrentIndex(0)
        window.settle()
        if not (session.model.loaded and session.model.loaded.model.labels):
            session.model.choose(ModelRequest(self.rng.choice(MODELS[:3])))
            window.settle()
        if session.images.photo and (loaded := session.model.loaded) and loaded.model.labels:
            assert loaded.model.name == session.model.request.name
            expected = vitscope.Classifier(loaded.model).predict([vitscope.read_image(session.images.current)])[0]
            shown = window.panel.bars.predictions[0]
            assert shown.probability == pytest.approx(expected.max(), abs=1e-4)
            self.checked += 1
        page = window.shell.show_workspace("Evaluate")
        window.settle()
        if evaluation := page.evaluator.evaluation:
            assert evaluation.dataset == session.data.dataset
            assert evaluation.title == page.slot.title
            assert np.isin(evaluation.outputs.images, session.data.dataset.images_of(session.data.split)).all()

    checked = 0

    def _somewhere(self, widget):
        return QPoint(self.rng.randint(1, max(1, widget.width())), self.rng.randint(1, max(1, widget.height())))

    def _trigger(self, menu):
        menu.aboutToShow.emit()
        if items := [item for item in menu.actions() if item.isEnabled() and item.text() not in ("", "&Quit")]:
            item = self.rng.choice(items)
            self._trigger(QAction.menu(item)) if QAction.menu(item) else item.trigger()


@pytest.fixture
def paths(tiny, tmp_path, monkeypatch):
    """What there is to open. Dialogs answer by themselves, and nothing can be fetched."""
    from vitscope_app.window.state import session
    from vitscope_app.window.workspaces.inspect import workspace
    from vitscope_app.window.workspaces.models import catalogue

    use_tiny_models(monkeypatch)
    small = [listing.find(name) for name in (*MODELS, listing.BUNDLED_MODEL)]
    monkeypatch.setattr(catalogue, "choices", lambda: listing.imported() + small)
    for module in (session, workspace):
        monkeypatch.setattr(module, "DEFAULT_MODEL", "vit")
    broken = write_tree(tmp_path / "broken", {"a.jpg": "no image", "b.zip": "no zip", "c.onnx": "?", "d.pth": "?"})
    files = [
        *sorted(SAMPLES.iterdir()),
        write_zip(tmp_path / "data.zip", ranked_files(tiny())),
        *sorted(broken.iterdir()),
    ]
    folders, rng = [SAMPLES, write_tree(tmp_path / "colours", colour_files()), tmp_path / "gone"], random.Random(0)
    (out := tmp_path / "out").mkdir()
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([str(rng.choice(files))], ""))
    monkeypatch.setattr(
        QFileDialog, "getExistingDirectory", lambda _, title, __: str(out if "cache" in title else rng.choice(folders))
    )
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(out / str(rng.getrandbits(32))), ""))
    monkeypatch.setattr(QInputDialog, "getText", lambda *_: ("label", True))
    monkeypatch.setattr(QInputDialog, "getItem", lambda *_: ("red", True))
    monkeypatch.setattr("vitscope_app.window.widgets.image_actions.reveal", lambda _: None)
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Yes)
    monkeypatch.setattr(QMessageBox, "exec", lambda _: QMessageBox.StandardButton.Yes)
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda _: True)
    monkeypatch.setattr(DatasetPage, "_open_named", lambda *_: None)
    return files + folders + [files[4], folders[1]] * 3


@pytest.mark.parametrize("count", [200, pytest.param(2000, marks=pytest.mark.slow)])
def test_no_exception_hang_stale_result_or_leaked_thread(open_window, paths, qtbot, caplog, count):
    threads, rng = set(threading.enumerate()), random.Random(count)
    walker, done = Walker(open_window, paths, rng), Counter()
    weights = {"press": 50, "open": 9, "switch": 10, "menu": 9, "point": 6, "wait": 9, "cancel": 3, "resize": 3}
    walker.window.session.model.choose(ModelRequest("vit"))
    for step, name in enumerate(rng.choices(list(weights), list(weights.values()), k=count), 1):
        name = "restart" if step % 250 == 130 else name
        if name in ("press", "wait", "restart") or not QApplication.activeModalWidget():
            getattr(walker, name)()
        else:
            walker.press()
        done[name] += 1
        QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        if step % 50 == 0:
            walker.window.session.images.open([rng.choice(paths[:4])])
            walker.check()
    walker.close()
    walker.window.session.set_theme("light")
    print(dict(done), walker.checked, "results checked")
    assert [record.getMessage() for record in caplog.records if record.exc_info and "vitscope" in record.name] == []
    assert walker.checked
    qtbot.waitUntil(lambda: set(threading.enumerate()) <= threads)
    assert not psutil.Process().children()
