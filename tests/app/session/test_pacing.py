from PySide6.QtCore import QObject, QTimer

from gradloom.app.session.pacing import Pacer


def test_redraws_run_once_in_order_with_a_turn_between_them(qtbot):
    owner, seen = QObject(), []

    def first():
        seen.append("first")
        QTimer.singleShot(0, lambda: seen.append("turn"))

    def second():
        seen.append("second")

    pacer = Pacer(owner)
    pacer.request(first, second)
    pacer.request(second, first)
    qtbot.waitUntil(lambda: "second" in seen)
    pacer.request(second)
    qtbot.waitUntil(lambda: len(seen) >= 4)
    assert seen == ["first", "turn", "second", "second"]
