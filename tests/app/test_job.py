"""A Job over replies that the test answers by hand."""

from PySide6.QtCore import QObject

from gradloom.app.workers.client import Reply
from gradloom.app.workers.job import Job


def test_edits_during_a_call_void_its_answer_and_share_the_next(qapp):
    owner, replies, heard = QObject(), [], []

    def ask():
        replies.append(Reply())
        job.follow(replies[-1], heard.append, heard.append)

    job = Job(owner, ask)
    for _ in range(3):
        job.outdate()
    assert len(replies) == 1
    replies[0].on_success("stale")
    assert (len(replies), job.is_current) == (2, False)
    replies[1].on_success("fresh")
    job.refresh()
    assert (heard, len(replies), job.is_current) == (["fresh"], 2, True)
