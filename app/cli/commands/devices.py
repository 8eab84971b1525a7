"""`gradloom devices`: what can run here, and whether the GPU computes what the CPU does."""

from dataclasses import asdict
from typing import Annotated, Any

import typer

from gradloom.app.cli.failures import Status
from gradloom.app.cli.options import AsJson
from gradloom.app.cli.output import labelled, plain, print_json, results
from gradloom.app.cli.progress import progress_view
from gradloom.core.base.errors import DeviceError
from gradloom.core.engine.devices import cpu_engine, cuda_engine, describe_devices, gpu_status


def devices(
    verify: Annotated[
        bool, typer.Option("--verify", help="Hold every GPU kernel against the CPU.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the devices that can train."""
    found = describe_devices()
    report: dict[str, Any] = {"devices": [asdict(device) for device in found]}
    if not as_json:
        for device in found:
            state = "" if device.available else "not available: "
            results.print(plain(f"{device.name:<5} {state}{device.detail}"))
            for line in (device.cure or "").splitlines():
                results.print(plain(f"{'':<5} {line}"), soft_wrap=True)
    if verify:
        report["checks"] = _verify()
    failed = [check for check in report.get("checks", []) if not check["passed"]]
    if as_json:
        print_json(report)
    elif verify:
        for check in failed:
            results.print(labelled("error", f"{check['name']}: {check['detail']}"))
        total = len(report["checks"])
        results.print(f"{total - len(failed)} of {total} checks agree with the CPU.")
    if failed:
        raise typer.Exit(Status.FAILED)


def _verify() -> list[dict[str, Any]]:
    if not gpu_status().available:
        raise DeviceError(f"There is no GPU to verify: {gpu_status().explanation}")
    from gradloom.core.engine.verification import all_cases, compare
    from gradloom.cuda_kernels.runtime import SIMULATED

    cases = list(all_cases())
    checks = []
    with progress_view(shows_compiling=False) as view:
        for done, case in enumerate(cases):
            view.show("verify", f"Checking {case.name} ({done + 1}/{len(cases)})", done, len(cases))
            checks.append(asdict(compare(case, cpu_engine, cuda_engine, large=not SIMULATED)))
    return checks
