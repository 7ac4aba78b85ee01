"""Measuring a command from outside, and printing the figures."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from gkjax.core.files import cache_dir, data_dir
from gkjax.core.threads import reserve_spare_thread, usable_cores

PEERS = {  # both ask for an older MuJoCo than gkjax
    "gaitkeeper": ("gaitkeeper[sim]==0.5.4",),
    "cotter": ("cotterbot==0.3.0", "torch==2.13.0"),
}
GKJAX = (sys.executable, "-m", "gkjax")
G1 = {
    "policy": data_dir() / "g1_rl_lab/policy.onnx",
    "contract": data_dir() / "g1_rl_lab/deploy.yaml",
    "scene": data_dir() / "g1_unitree_mujoco/scene_29dof.xml",
}

reserve_spare_thread()  # as the command line does; benchmarks import this module before JAX


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mib: float


def measure(command: Sequence[Any], verdicts: Sequence[int] = (0, 3, 4, 5)) -> Cost:
    """The whole process, start-up included. Any exit code but the `verdicts` is an error."""
    began = time.monotonic()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([str(word) for word in command], stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        if (code := os.waitstatus_to_exitcode(status)) not in verdicts:
            output.seek(0)
            sys.exit(f"{command[0]} exited {code}: {output.read().decode()[-500:]}")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(time.monotonic() - began, usage.ru_utime + usage.ru_stime, peak)


def gkjax(*words: Any, **expected: Any) -> tuple[Cost, dict[str, Any]]:
    """A gkjax command's cost and its result.json."""
    with tempfile.TemporaryDirectory() as out:
        cost = measure([*GKJAX, *words, f"out={out}"], **expected)
        return cost, json.loads(Path(out, "result.json").read_text())


def peer_program(name: str = "gaitkeeper") -> Path:
    """A peer, in an environment of its own that is made on first use."""
    folder = cache_dir() / "peers" / name
    if not (program := folder / "bin" / name).exists():
        venv.create(folder, with_pip=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *PEERS[name]], check=True)
    return program


def gaitkeeper(command: str, *words: Any) -> Cost:
    """On the G1's three files."""
    files = ("--deploy", G1["contract"], "--onnx", G1["policy"], "--mjcf", G1["scene"])
    return measure([peer_program(), command, *files, *words])


def print_machine() -> None:
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("jax", "mujoco"))
    print(f"{platform.machine()}, {usable_cores()} cores, Python {platform.python_version()}, {versions}\n", flush=True)


def run_parts(description: str, parts: Sequence[Callable[[], None]]) -> None:
    """Run the parts of a benchmark that the command line names."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=by_name)
    names = parser.parse_args().parts
    print_machine()
    for name in names:
        by_name[name]()


def print_row(*cells: Any) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )
