"""Training beside other work on the same cores. This runs before torch is imported, which is when OpenMP is set up."""

import os

import psutil

_BUSY, _LOOKS = 70, 5  # percent of a core, in each of so many tenths of a second


def yield_to_busy_neighbours() -> None:
    """Have waiting threads sleep, if another process keeps a core busy.

    By default they spin, which is quickest on an idle machine. Beside a busy one they spin while the thread that they
    wait for has no core, and small steps take five times as long. The results are the same either way.
    """
    is_alone = os.environ.get("LOCAL_WORLD_SIZE", "1") == "1"  # its siblings would count as neighbours
    # torch takes a thread for each physical core.
    spare = (psutil.cpu_count() or 1) - (psutil.cpu_count(logical=False) or 1)
    if is_alone and all(sum(psutil.cpu_percent(0.1, percpu=True)) > _BUSY + 100 * spare for _ in range(_LOOKS)):
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
