"""Analyses graphs for the window, in a process that neither training nor data keeps busy."""

from collections.abc import Mapping

from gradloom.core.analysis import Analysis, DataStats, analyze_document
from gradloom.core.document.document import Document


class Analyst:
    def analyze(
        self, document: Document, profiles: Mapping[int, DataStats], inference: bool
    ) -> Analysis:
        return analyze_document(document, profiles, inference)
