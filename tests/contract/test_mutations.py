"""Every reader, on files that were saved differently or damaged: a result or a clean refusal, and never a crash."""

import random
import re
import shutil

import pytest
import yaml

from gkjax import GkjaxError, example
from gkjax.contract import Naming, dump_contract, load_contract
from gkjax.contract.formats.own import dump_draft
from gkjax.contract.load import load_draft
from gkjax.contract.pipeline import compile_contract
from gkjax.core.yaml_io import read_yaml
from gkjax.envs.legged.task_files import load_task
from gkjax.release.battery import battery_of, read_battery
from tests.contract.samples import CONFIGS, HOLOSOMA, MJLAB, MJLAB_TERMS, NAMED, exported
from tests.support import SAMPLES

ROUNDS = 32
JUNK = [None, True, 0, -1, 2, 600, 10**30, 0.5, 1e-300, 1e300, float("nan"), float("inf"), "", "a.b", ".*", "(", "???"]
JUNK += [[], {}, [0], [[]], [None], [1, 1], [[1, 2]], ["a", 1], {"a": 1}, {1: {}}, {"scale": 1}, {"a": {"b": {}}}]
OWN = [example.CONTRACT, *sorted(CONFIGS.glob("*.yaml")), CONFIGS / "cart/rolling/config.yaml"]
THIRD_PARTY = ["traces/mjlab_g1_a/contract.live.yaml", "isaac_lab/go2_direct_env.yaml", "gym_policies/ant.yaml"]


def places(node):
    for key in list(node) if isinstance(node, dict) else range(min(len(node), 3)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def plain(node):
    if isinstance(node, dict):
        return {key: plain(value) for key, value in node.items()}
    return [plain(item) for item in node] if isinstance(node, list) else None if isinstance(node, slice) else node


def mutated(data, rng):
    data = plain(data)
    for _ in range(rng.choice([1, 1, 2])):
        (node, key), (other, there) = rng.choices(list(places(data)), k=2)
        value = plain(rng.choice(JUNK) if rng.random() < 0.7 else other[there])
        if rng.random() < 0.8:
            node[key] = value
        elif (gone := node.pop(key)) and isinstance(node, dict) and rng.random() < 0.5:
            node[rng.choice([1, None, "a.b", "", there])] = gone
    return yaml.dump(data, Dumper=yaml.CSafeDumper, sort_keys=False).encode()


def damaged(content, rng):
    at = rng.randrange(len(content))
    return content[:at] + bytes(rng.choices(b"\0\xff\t\n ,;:-[]{}&*!0e.", k=rng.randrange(3))) + content[at + 1 :]


def contract_reader(source):
    def read(path, rng):
        first, also = rng.choice([(path, None), (path, None), (path, source), (source, path)])
        draft = load_draft(first, rng.choice([NAMED, NAMED, Naming(), Naming("h1")]), also=also)
        if draft.gaps:
            assert "???" in str(yaml.safe_load(dump_draft(draft, [])))
        else:
            assert len(compile_contract(draft.contract)[1].column) == draft.contract.obs_width

    return read


def reader_of(source):
    if "task" in source.name or "gym_policies" in str(source):
        return lambda path, _: load_task(path) if "task" in source.name else battery_of(read_battery(path), path)
    return contract_reader(source)


def survives(read, files, rng):
    """Some files must be read and some refused, or the mutations say nothing."""
    refusals, tried = [], 0
    for path in files:
        tried += 1
        try:
            read(path, rng)
        except GkjaxError as error:
            refusals.append(str(error))
            assert re.search(r"\.(yaml|onnx): ", refusals[-1]) and len(refusals[-1]) < 1500
    assert 0 < len(refusals) < tried


def mutations(source, folder, rng):
    data, content = read_yaml(source, "contract"), source.read_bytes()
    for _ in range(ROUNDS if len(content) < 10_000 else ROUNDS // 3):
        (folder / "file.yaml").write_bytes(mutated(data, rng) if rng.random() < 0.8 else damaged(content, rng))
        yield folder / "file.yaml"


@pytest.mark.slow
@pytest.mark.parametrize("source", [*OWN, SAMPLES / "task.v1.yaml", *THIRD_PARTY], ids=lambda path: str(path)[-20:])
def test_a_mutated_file(source, request, tmp_path, seed=0):
    source, rng = request.getfixturevalue("data") / source if isinstance(source, str) else source, random.Random(seed)
    survives(reader_of(source), mutations(source, tmp_path, rng), rng)


@pytest.mark.parametrize("metadata", [MJLAB | MJLAB_TERMS, HOLOSOMA], ids=["mjlab", "holosoma"])
def test_mutated_metadata(metadata, tmp_path, seed=0):
    rng, source = random.Random(seed), exported(tmp_path / "whole", metadata)

    def files():
        for key in rng.choices(list(metadata), k=ROUNDS):
            text = rng.choice([damaged(metadata[key].encode(), rng).decode("latin-1"), str(rng.choice(JUNK))])
            path = exported(tmp_path, {k: v for k, v in (metadata | {key: text}).items() if rng.random() > 0.02})
            path.write_bytes(damaged(path.read_bytes(), rng) if rng.random() < 0.2 else path.read_bytes())
            yield path

    survives(contract_reader(source), files(), rng)


@pytest.mark.parametrize("source", OWN, ids=lambda path: path.name)
def test_a_file_as_people_save_it_reads_the_same(source, tmp_path):
    text = re.sub(r"\b0\.05\b", "5.e-2", re.sub(r"\b0\.25\b", "25e-2", source.read_text()))
    text = "\ufeff# réglages\n" + re.sub(r"(?m)(?<=[\d\]}])$", "\t# so\t", text)
    path = tmp_path / "ma config é.yaml"
    path.write_bytes(text.replace("\n", "\r\n").encode())
    contract = load_contract(shutil.copy(source, tmp_path), NAMED)
    assert load_contract(path, NAMED) == contract
    path.write_text(dump_contract(contract))
    assert load_contract(path) == contract
