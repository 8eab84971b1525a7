"""Device functions that several kernels use."""

from gradloom.cuda_kernels.runtime import DeviceArray, cuda, device_function


@device_function
def report(faults: DeviceArray, fault: int, value: int) -> None:
    """Note a bad value. Row 0 of the table says that some row has one."""
    faults[0, 0] = 1
    faults[fault, 0] = 1
    cuda.atomic.max(faults, (fault, 1), value)
