"""Models, put together."""

import html

from PySide6.QtWidgets import QFrame, QTabWidget, QTextBrowser

from vitscope.catalog.survey import further_reading
from vitscope_app.window.models.catalogue import Catalogue
from vitscope_app.window.models.survey_tables import SurveyTables
from vitscope_app.window.saving import save_picture, save_table
from vitscope_app.window.session import Session
from vitscope_app.window.widgets.parts import action, boxed, button, column, menu_button, row
from vitscope_app.window.widgets.workspace import Workspace

_SYSTEM = "<p><b>{name}</b> · {task} · not runnable<br>{summary}<br><i>{source}. Section {section}.</i></p>"


class ModelsWorkspace(Workspace):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.catalogue = Catalogue(session)
        self.survey = SurveyTables()
        self.reading = QTextBrowser()
        self.reading.setFrameShape(QFrame.Shape.NoFrame)
        self.reading.document().setDocumentMargin(16)
        self.reading.setHtml(_reading_list())
        self.tabs = QTabWidget()
        self.tabs.addTab(self.catalogue, "Catalogue")
        self.tabs.addTab(self.survey, "The survey's tables")
        self.tabs.addTab(self.reading, "Further reading")
        self.saving = [
            action(self, "Export the &catalogue as CSV…", lambda: save_table(session, self.catalogue.table, "models")),
            action(
                self, "Export the survey's &table as CSV…", lambda: save_table(session, self.survey.table, "survey")
            ),
            action(self, "&Save the chart…", lambda: save_picture(session, self.catalogue.chart, "accuracy-and-cost")),
            action(
                self, "Save the stage &diagram…", lambda: save_picture(session, self.catalogue.card.diagram, "stages")
            ),
        ]
        corner = row(
            button("Import a model…", lambda: session.import_wanted.emit("", "")), menu_button("Export", self.saving)
        )
        corner.setContentsMargins(0, 0, 0, 3)
        self.tabs.setCornerWidget(boxed(corner))
        self.setLayout(column(self.tabs))
        self.survey.model_wanted.connect(self._reveal)

    def _reveal(self, name: str) -> None:
        self.catalogue.reveal(name)
        self.tabs.setCurrentWidget(self.catalogue)


def _reading_list() -> str:
    items = (
        _SYSTEM.format(**{key: html.escape(text) for key, text in vars(system).items()}) for system in further_reading()
    )
    introduction = "These systems of the survey are not general classifiers, and it gives too little to rebuild them."
    return f"<p>{introduction}</p>{''.join(items)}"
