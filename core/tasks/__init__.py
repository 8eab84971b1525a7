"""Tasks (what a model is asked to predict) and metrics (how its answers are scored).

Documents and files refer to both by name.
"""

from gradloom.core.tasks.metric import (
    ACCURACY,
    METRICS,
    RMSE,
    Answers,
    Metric,
    ScoreName,
    metric_named,
)
from gradloom.core.tasks.task import (
    CLASSIFICATION,
    RECONSTRUCTION,
    REGRESSION,
    TASKS,
    Task,
    TaskName,
)

__all__ = [
    "ACCURACY",
    "CLASSIFICATION",
    "METRICS",
    "RECONSTRUCTION",
    "REGRESSION",
    "RMSE",
    "TASKS",
    "Answers",
    "Metric",
    "ScoreName",
    "Task",
    "TaskName",
    "metric_named",
]
