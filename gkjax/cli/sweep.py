"""The jobs of a multirun, and the report over them.

Hydra drops what a job returns, and a launcher may run it in another process or on another machine. So each job
leaves a record in a file, and the parent reads them all.
"""

import dataclasses
import json
import math
import os
import secrets
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from gkjax.api.command import stamp
from gkjax.api.inputs import clear_up, keeping_chunks
from gkjax.cli import job as single
from gkjax.core.files import write_text
from gkjax.core.result import Result, Verdict
from gkjax.core.threads import usable_cores
from gkjax.report.views import to_result
from gkjax.report.write import plain, write_result
from gkjax.studies.sweep import Job, Measure, measures, summarise

_GPU_SHARE = 0.9  # of its memory, for all the jobs together
_MEMORY_SETTINGS = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")  # the second is deprecated


def jobs_at_once(launcher: Mapping[str, Any], count: int | None) -> int:
    """Return how many jobs share this job's machine. Slurm gives each its own cores."""
    kind = str(launcher["_target_"]).rpartition(".")[2]
    cores = usable_cores()
    if kind == "JoblibLauncher":
        workers = launcher["n_jobs"] if launcher["n_jobs"] > 0 else cores + 1 + launcher["n_jobs"]
        return max(1, min(workers, count or workers))
    return (count or cores) if kind == "LocalLauncher" else 1


def _visible_gpus() -> list[str]:
    """Return the GPUs that this process may use, without starting any."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return list(filter(None, os.environ["CUDA_VISIBLE_DEVICES"].split(",")))
    return [str(number) for number, _ in enumerate(Path("/dev").glob("nvidia[0-9]*"))]


def _take_a_share_of_one_gpu(number: int, at_once: int) -> None:
    """Give this process one GPU, and its share of the memory. A worker keeps what its first job took."""
    gpus = _visible_gpus()
    if gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus[number % len(gpus)]
    if os.environ.keys().isdisjoint(_MEMORY_SETTINGS):  # JAX refuses to start with both
        os.environ[_MEMORY_SETTINGS[0]] = f"{_GPU_SHARE / math.ceil(at_once / max(len(gpus), 1)):.3f}"


def _with_its_share(keys: dict[str, Any], number: int, at_once: int) -> dict[str, Any]:
    if at_once == 1:
        return keys
    _take_a_share_of_one_gpu(number, at_once)
    if keys.get("threads", 1) is not None:
        return keys
    return keys | {"threads": max(1, usable_cores() // at_once)}


class Sweep:
    """A multirun of the command `name`, which writes under `root`. It is pickled for each job.

    `count` is the number of jobs, where the command line tells it.
    """

    def __init__(self, name: str, root: Path, count: int | None) -> None:
        self._name = name
        self._root = root
        self._count = count
        self._records = root.absolute() / f".jobs-{secrets.token_hex(4)}"
        self._began = time.monotonic()

    def _record(self, job: Job, manifest: Mapping[str, Any]) -> None:
        kept = {key: manifest.get(key) for key in ("subject", "shard")}
        write_text(self._records / f"{job.number}.json", json.dumps(plain([dataclasses.asdict(job), kept])))

    def run_job(self, number: int, read_keys: Callable[[], dict[str, Any]], launcher: Mapping[str, Any]) -> None:
        """Run one job, and record its answer. A refusal or a crash is an answer too, and stops no other job."""
        keys: dict[str, Any] = {}
        out = self._root / str(number)
        at_once = jobs_at_once(launcher, self._count)
        try:
            keys = read_keys()
            self._record(Job(number, keys), {})
            with keeping_chunks():
                label = f"job {number}: " if at_once > 1 else ""
                result = single.call(self._name, _with_its_share(keys, number, at_once), out, label)
            print(f"job {number}: {result.verdict}: {result.headline}", flush=True)
        except Exception as error:
            result = single.leave_refusal(self._name, error, out)
            single.complain(dataclasses.replace(result, headline=f"job {number}: {result.headline}"))
        done = Job(number, keys, result.verdict, result.headline, result.evidence, measures(result))
        self._record(done, result.manifest)

    def _read(self) -> tuple[list[Job], dict[int, Mapping[str, Any]]]:
        jobs = {number: Job(number) for number in range(self._count or 0)}
        manifests = {}
        for file in self._records.glob("[0-9]*.json"):
            data, manifests[int(file.stem)] = json.loads(file.read_text())
            typed = {"verdict": Verdict(data["verdict"]), "measures": [Measure(*own) for own in data["measures"]]}
            jobs[data["number"]] = Job(**data | typed)
        shutil.rmtree(self._records, ignore_errors=True)
        return [jobs[number] for number in sorted(jobs)], manifests

    @property
    def has_begun(self) -> bool:
        """Whether any job has started."""
        return self._records.exists()

    def report(self, more: bool) -> Result:
        """Write and print the sweep's result. The jobs' chunks stay for as long as one is unfinished."""
        jobs, manifests = self._read()
        result = to_result(summarise(self._name, jobs))
        result = stamp(result, {"out": str(self._root.absolute())}, time.monotonic() - self._began)
        result = write_result(result, self._root)
        if result.verdict != Verdict.UNFINISHED:
            for number, manifest in manifests.items():
                clear_up(self._root / str(number), manifest)
        single.show(result, self._root, more)
        return result
