"""A local worker process: it trains one trial after another."""

from gradloom.core.sweeps.messages import Job, Ready, Report, Stop
from gradloom.core.sweeps.processes import Parent, drained


def serve() -> None:
    parent = Parent()
    from gradloom.core.sweeps.trial import run_trial

    def goes_on(report: Report) -> bool:
        parent.send(report)
        return Stop(report.number) not in drained(parent.inbox)

    shared = parent.inbox.get()
    parent.send(Ready(1))
    while True:
        if isinstance(job := parent.inbox.get(), Job):  # or it is a Stop that came too late
            parent.send(run_trial(shared, job, goes_on))
