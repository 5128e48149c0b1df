"""What this machine is, and how much GPU memory a process holds."""

import platform
import re
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil


def describe() -> dict[str, str]:
    """The machine, as a run's context."""
    facts = {
        "host": platform.node(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cpu": _cpu_name(),
        "cores": str(psutil.cpu_count()),
    }
    if library := nvml():
        with suppress(library.NVMLError):
            cuda = library.nvmlSystemGetCudaDriverVersion()
            facts["gpu"] = ", ".join(library.nvmlDeviceGetName(gpu) for gpu in _gpus(library))
            facts["gpu_driver"] = library.nvmlSystemGetDriverVersion()
            facts["cuda"] = f"{cuda // 1000}.{cuda % 1000 // 10}"
    return facts


@cache
def nvml() -> Any:
    """NVIDIA's management library, or None where it or the driver is missing."""
    with suppress(ImportError):
        import pynvml

        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            return pynvml
    return None


def gpu_memory(pids: set[int]) -> float:
    """The MiB that these processes hold on all NVIDIA GPUs."""
    library = nvml()
    with suppress(library.NVMLError):
        users = [user for gpu in _gpus(library) for user in library.nvmlDeviceGetComputeRunningProcesses(gpu)]
        return sum(user.usedGpuMemory or 0 for user in users if user.pid in pids) / 2**20
    return 0.0


def _gpus(library: Any) -> list[Any]:
    return [library.nvmlDeviceGetHandleByIndex(index) for index in range(library.nvmlDeviceGetCount())]


def _cpu_name() -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        if platform.system() == "Darwin":
            return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text("utf-8", "replace")):
            return match[1]
    return platform.processor() or platform.machine()
