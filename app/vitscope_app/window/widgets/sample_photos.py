"""Buttons that open the photos that come with ViTScope."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QIcon, QImageReader, QPixmap
from PySide6.QtWidgets import QToolButton

from vitscope_app.window.state.session import Session
from vitscope_resources import ROOT

_NAMES = ("cat", "coffee", "photographer", "bricks")
_SIZE = QSize(150, 112)


def sample_buttons(session: Session, pixel_ratio: float) -> list[QToolButton]:
    return [_button(session, name, _SIZE * pixel_ratio) for name in _NAMES]


def _button(session: Session, name: str, size: QSize) -> QToolButton:
    path = ROOT / "samples" / f"{name}.jpg"
    reader = QImageReader(str(path))
    reader.setScaledSize(reader.size().scaled(size, Qt.AspectRatioMode.KeepAspectRatioByExpanding))
    picture = reader.read()
    left, top = (picture.width() - size.width()) // 2, (picture.height() - size.height()) // 2
    sample = QToolButton(toolButtonStyle=Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
    sample.setText(name.title())
    sample.setIcon(QIcon(QPixmap(picture.copy(left, top, size.width(), size.height()))))
    sample.setIconSize(_SIZE)
    sample.clicked.connect(lambda: session.images.open([path]))
    return sample
