"""`python -m benchmarks [TOPIC...]` prints a table and updates `benchmarks/out/ratios.json`."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
OUT = HERE / "out" / "ratios.json"


def main() -> None:
    if len(topics := sys.argv[1:]) == 1:
        measure(topics[0])
        return
    if not topics:
        OUT.unlink(missing_ok=True)
    # Each in a process of its own: what one topic leaves in memory slows the next.
    for topic in topics or sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py")):
        subprocess.run([sys.executable, "-m", "benchmarks", topic], check=True)


def measure(topic: str) -> None:
    OUT.parent.mkdir(exist_ok=True)
    ratios = json.loads(OUT.read_text()) if OUT.exists() else {}
    for figure in importlib.import_module(f"benchmarks.bench_{topic}").run():
        value = f"{figure.value:,.0f}" if figure.value >= 100 else f"{figure.value:.3g}"
        print(f"{figure.key:34} {value:>11} {figure.unit:11} {figure.target:14} {figure.note}", flush=True)
        if figure.unit == "x":
            ratios[figure.key] = figure.value
            OUT.write_text(json.dumps(ratios, indent=2) + "\n")


if __name__ == "__main__":
    main()
