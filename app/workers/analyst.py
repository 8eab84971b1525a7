"""The worker for analyses, summaries and listings, which neither training nor data keeps busy."""


class Analyst:
    """That worker's type. It keeps no state, so hand `Worker.run` a plain function."""
