"""Tasks (what a model is asked to predict) and metrics (how its answers are scored).

Documents and files refer to both by name.
"""

from gradloom.core.tasks.answers import Answers, Estimate
from gradloom.core.tasks.metric import (
    ACCURACY,
    AUC,
    AVERAGE_PRECISION,
    BALANCED_ACCURACY,
    F1,
    LOG_LOSS,
    MAE,
    METRICS,
    PERPLEXITY,
    R2,
    RMSE,
    Metric,
    ScoreName,
    metric_named,
    metrics_of,
)
from gradloom.core.tasks.task import (
    CLASSIFICATION,
    LANGUAGE,
    RECONSTRUCTION,
    REGRESSION,
    TASKS,
    Task,
    TaskName,
)

__all__ = [
    "ACCURACY",
    "AUC",
    "AVERAGE_PRECISION",
    "BALANCED_ACCURACY",
    "CLASSIFICATION",
    "F1",
    "LANGUAGE",
    "LOG_LOSS",
    "MAE",
    "METRICS",
    "PERPLEXITY",
    "R2",
    "RECONSTRUCTION",
    "REGRESSION",
    "RMSE",
    "TASKS",
    "Answers",
    "Estimate",
    "Metric",
    "ScoreName",
    "Task",
    "TaskName",
    "metric_named",
    "metrics_of",
]
