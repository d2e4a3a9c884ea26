"""What Inspect shows before any image is open."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame

from vitscope_app.window.state.session import Session
from vitscope_app.window.widgets.dataset_offers import DatasetOffers
from vitscope_app.window.widgets.parts import button, column, label, menu_button, row
from vitscope_app.window.widgets.sample_photos import sample_buttons


class Welcome(QFrame):
    def __init__(self, session: Session, open_images: QAction, open_folder: QAction, moving: list[QAction]) -> None:
        super().__init__()
        self.setObjectName("dropzone")
        self._session = session
        self.samples = sample_buttons(session, self.devicePixelRatio())
        self.download_note = label("", "muted")
        headline = label("Drop a photo or a folder here", "display")
        promise = label("See what the model predicts, then move the mouse to see where each patch looks.", "muted")
        invitation = label("Or try a sample", "heading")
        for text in (headline, promise, invitation, self.download_note):
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        invitation.setContentsMargins(0, 28, 0, 0)
        buttons = row(
            None,
            button("Open images…", open_images.trigger, "primary"),
            button("Open folder…", open_folder.trigger),
            menu_button("Video or camera", moving),
            None,
        )
        samples = row(None, *self.samples, None)
        self.offers = DatasetOffers(session)
        self.offers.setContentsMargins(0, 20, 0, 0)
        self.offers.chosen.connect(lambda: session.workspace_wanted.emit("Data"))
        parts = headline, promise, buttons, invitation, samples, self.download_note, self.offers
        self.setLayout(column(None, *parts, None, spacing=14))
        session.downloads_changed.connect(self._mention_download)
        session.model.changed.connect(self._mention_download)

    def _mention_download(self) -> None:
        slot, note = self._session.model, "Your photos never leave this machine."
        if slot.choice and self._session.needs_download and not slot.busy:
            note = f"With your first photo, {slot.title} is downloaded once ({slot.choice.download_text}). {note}"
        self.download_note.setText(note)
