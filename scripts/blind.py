"""Blind testing of `gkjax verify`: seal the labels, run without them, then score against the seal.

    python scripts/blind.py seal LOGS LABELS SEAL
    python scripts/blind.py run LOGS SEAL ANSWERS --policy PATH --contract PATH
    python scripts/blind.py score SEAL LABELS ANSWERS

LABELS maps each log's file name to {"verdict": ..., "causes": [{"boundary", "term", "pattern"}, ...]}.
Sealing adds a random salt to each label, since there are few enough possible labels to try them all.
"""

import argparse
import hashlib
import json
import secrets
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import gkjax
from gkjax import GkjaxError, InvalidInput
from gkjax.core.files import MIB, existing_file, read_bytes, sha256, write_text
from gkjax.core.schema import Record, validate
from gkjax.trace.archive import MAX_BYTES, parse_json

SEAL, ANSWERS = "gkjax/blind-seal/v1", "gkjax/blind-answers/v1"


class Cause(Record):
    boundary: str
    term: str
    pattern: str


class Label(Record, extra="allow"):
    verdict: str
    causes: list[Cause]


def read(path: Path, schema: str | None = None) -> dict[str, Any]:
    data = parse_json(read_bytes(path, "JSON", 4 * MIB), path)
    if schema and data.get("schema") != schema:
        raise InvalidInput(f"{path}: schema: should be {schema}; give the file that this script wrote")
    return data


def write(path: Path, data: dict[str, Any]) -> None:
    write_text(path, json.dumps(data, indent=1) + "\n")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def log_hash(logs: Path, name: str) -> str:
    return sha256(existing_file(logs / name, "log", MAX_BYTES))


def seal(logs: Path, labels: Path, seal: Path) -> None:
    salted, sealed = {}, {}
    for name, label in read(labels).items():
        validate(Label, label, f"{labels}: {name}")
        salted[name] = {"salt": secrets.token_hex(16)} | label
        sealed[name] = {"log": log_hash(logs, name), "label": digest(salted[name])}
    write(labels, salted)
    write(seal, {"schema": SEAL, "logs": sealed})


def run(logs: Path, seal: Path, answers: Path, policy: Path | None, contract: Path) -> None:
    sealed, found = read(seal, SEAL), {}
    for name, hashes in sealed["logs"].items():
        if log_hash(logs, name) != hashes["log"]:
            raise InvalidInput(f"{logs / name}: not the log that {seal} sealed; use the original")
        try:
            result = gkjax.verify(logs / name, policy=policy, contract=contract)
            causes = [{"boundary": c.boundary, "term": c.term, "pattern": c.pattern} for c in result.causes]
            found[name] = {"verdict": result.verdict, "causes": causes}
        except GkjaxError as error:
            found[name] = {"verdict": error.verdict, "causes": [], "refusal": str(error)}
    write(answers, {"schema": ANSWERS, "seal": digest(sealed), "logs": found})


def grade(answer: Label, label: Label) -> str:
    named = {cause for cause in answer.causes if cause.pattern != "unexplained"}
    if (answer.verdict, set(answer.causes)) == (label.verdict, set(label.causes)):
        return "exact"
    unexplained = {cause.term for cause in set(answer.causes) - named}
    owned_up = named <= set(label.causes) and {cause.term for cause in set(label.causes) - named} <= unexplained
    return (
        "abstained" if answer.verdict == "UNDETERMINED" or (answer.verdict == label.verdict and owned_up) else "wrong"
    )


def score(seal: Path, labels: Path, answers: Path) -> None:
    sealed, truth, given = read(seal, SEAL), read(labels), read(answers, ANSWERS)
    if given["seal"] != digest(sealed) or given["logs"].keys() != sealed["logs"].keys():
        raise InvalidInput(f"{answers}: seal: these answers are not for the logs of {seal}; run again")
    if changed := [name for name, hashes in sealed["logs"].items() if digest(truth.get(name)) != hashes["label"]]:
        raise InvalidInput(f"{labels}: {changed[0]}: not the label that was sealed; give the sealed labels")
    counts: Counter[str] = Counter()
    for name, answer in given["logs"].items():
        counts[outcome := grade(validate(Label, answer, answers), validate(Label, truth[name], labels))] += 1
        print(f"{name}: {outcome}")
    print(", ".join(f"{counts[outcome]} {outcome}" for outcome in ("exact", "abstained", "wrong")))


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    steps = parser.add_subparsers(required=True)
    for step, paths in ((seal, "logs labels seal"), (run, "logs seal answers"), (score, "seal labels answers")):
        keys = steps.add_parser(step.__name__)
        keys.set_defaults(step=step)
        for path in paths.split():
            keys.add_argument(path, type=Path)
    steps.choices["run"].add_argument("--policy", type=Path)
    steps.choices["run"].add_argument("--contract", type=Path, required=True)
    options = vars(parser.parse_args(words))
    try:
        options.pop("step")(**options)
    except GkjaxError as error:
        print(f"blind: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
