"""What every benchmark shares. A module `bench_<topic>.py` defines `run()`, which yields `Figure`s."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(__file__).parents[1] / ".cache" / "peers" / "bin" / "python"  # `make bench` installs them there


@dataclass(frozen=True)
class Figure:
    key: str
    value: float
    unit: str  # "x" for our speed over a peer's: those go into ratios.json
    note: str = ""  # the method, and both sides' own figures
    at_least: float | None = None
    at_most: float | None = None

    @property
    def target(self) -> str:
        if self.at_least is not None:
            return f">= {self.at_least:g} {'met' if self.value >= self.at_least else 'MISSED'}"
        if self.at_most is not None:
            return f"<= {self.at_most:g} {'met' if self.value <= self.at_most else 'MISSED'}"
        return ""


def seconds(job: Callable[[], object], runs: int = 3) -> float:
    """The median time of several runs."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def command(*arguments: object) -> None:
    """Run Python to its end, with its output thrown away."""
    subprocess.run(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True
    )


def damstream(line: str) -> float:
    """The seconds that a command takes, from start to exit."""
    return seconds(lambda: command("-m", "damstream", *line.split()), 1)


def small_and_large(prefix: str, small: dict[str, float], large: dict[str, float], sizes: str) -> Iterator[Figure]:
    """`sizes` describes the large input, and has a place for the small one's time."""
    for name, taken in large.items():
        yield Figure(f"{prefix}_{name}", taken, "s", sizes.format(f"{small[name]:.2g} s"))
