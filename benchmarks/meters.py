"""Time and memory of a job."""

import ctypes
import gc
import math
import re
import sys
import time
from pathlib import Path


def best_time(job, budget=2.0):
    """The least of the runs that fit in about `budget` seconds (at least two, if short), and the result."""
    times = []
    while not times or (sum(times) < budget and len(times) < 200) or (len(times) < 2 and times[0] < 5):
        started = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - started)
    return min(times), result


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def peak_memory(job):
    """The bytes that a job adds to this process at its peak, compiled code included. It needs Linux."""
    if sys.platform != "linux":
        return math.nan
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    job()
    return resident("VmHWM") - before
