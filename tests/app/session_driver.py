"""Works a Session directly, with no window."""

from dataclasses import replace

from gradloom.app.session.session import Session
from gradloom.core.formats.examples import open_document
from gradloom.core.layout.arrange import place_missing

# Only ever spent in full by a failing test; a first run compiles kernels.
PATIENCE = 300_000


class SessionDriver:
    def __init__(self, qtbot, engine, reader, analyst):
        self.qtbot = qtbot
        self.engine, self.reader, self.analyst = engine, reader, analyst
        self.session = Session(engine, reader, analyst)
        self.workspace, self.training = self.session.workspace, self.session.training
        self._notice = ""
        self.workspace.noticed.connect(self._hear)

    @property
    def document(self):
        return self.workspace.document

    @property
    def notice(self):
        return self._notice

    def node(self, name):
        return self.workspace.graph.find(name)

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE)

    def settle(self):
        self.wait(lambda: not any(w.is_busy for w in (self.engine, self.reader, self.analyst)))

    def open(self, spec):
        document = open_document(spec)
        place_missing(document)
        self.workspace.open(document, spec)
        self.settle()

    def do(self, command):
        command()
        self.settle()

    def set_training(self, **settings):
        def change():
            self.document.training = replace(self.document.training, **settings)

        assert self.workspace.edit("Set", change)

    def set_rate(self, rate):
        self.set_training(optimizer=replace(self.document.training.optimizer, lr=rate))

    def set_node(self, name, **settings):
        node_id = self.node(name).id
        assert self.workspace.edit("Set", lambda: self.document.set_settings(node_id, settings))

    def close(self):
        self.do(self.training.pause)
        self.session.close()
        self.session.deleteLater()

    def _hear(self, _severity, message):
        self._notice = message
