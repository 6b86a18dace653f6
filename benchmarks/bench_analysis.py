"""The commands that fit models, on small and large simulated inputs, from start to exit."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from benchmarks.harness import Figure, damstream, small_and_large
from tests.hazards.simulated import flume_csv, specimens_csv


def dam(instruments: list[str]) -> dict[str, float]:
    """The demo's dam. Only the instruments named get models; with none named, all 36 do."""
    damstream("demo --files-only --out .")
    if instruments:
        lines = Path("site.toml").read_text().splitlines()
        unmodelled = (line.replace("group =", "model = false, group =") for line in lines)
        chosen = (a if a.split(" ")[0] in instruments else b for a, b in zip(lines, unmodelled, strict=True))
        Path("site.toml").write_text("\n".join(chosen))
    replay = "replay site.toml demo.csv --out out"
    return {
        "replay": damstream(f"{replay} --train-until 2025-01-01"),
        "replay_retraining": damstream(replay),
        "replay_pso_rf": damstream(f"{replay} --train-until 2025-01-01 --model pso-rf"),
        "evaluate": damstream("evaluate site.toml demo.csv --origin 2024-07-01 --out out"),
    }


def grader(labels: int) -> dict[str, float]:
    line = f"grader simulate --count {labels}"
    with Path("labels.csv").open("w") as file:
        subprocess.run([sys.executable, "-m", "damstream", *line.split()], stdout=file, check=True)
    return {
        "simulate": damstream(line),
        "train": damstream("grader train labels.csv --out grader"),
        "evaluate": damstream("grader evaluate labels.csv"),
    }


def hazard(name: str, tests: Path) -> dict[str, float]:
    return {
        "train": damstream(f"{name} train {tests} --out model"),
        "predict": damstream(f"{name} predict {tests} --model model"),
        "evaluate": damstream(f"{name} evaluate {tests}"),
    }


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield Figure("demo", damstream("demo --out demo"), "s")
        sizes = "36 models on 3.5 years of six-hourly readings; {} for one"
        yield from small_and_large("models", dam(["PL3-crest"]), dam([]), sizes)
        yield from small_and_large("grader", grader(300), grader(6000), "6,000 labels; {} for 300")
        small, large = (hazard("overtopping", flume_csv(Path("q.csv"), count=count)) for count in (12, 300))
        yield from small_and_large("overtopping", small, large, "6,000 tests; {} for 240")
        small, large = (hazard("carbonation", specimens_csv(Path("x.csv"), studies=count)) for count in (10, 170))
        yield from small_and_large("carbonation", small, large, "2,040 specimens; {} for 120")
