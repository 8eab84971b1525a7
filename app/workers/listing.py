"""The PyTorch source, as a call for the analyst's process."""

from gradloom.app.workers.analyst import Analyst
from gradloom.core.exchange.pytorch import Listing, Subject, list_source


def list_graph(_: Analyst, subject: Subject) -> Listing:
    return list_source(subject)
