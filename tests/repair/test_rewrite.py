"""A repaired contract is written in the user's own format, and reads back as the contract that was tried."""

import difflib

import pytest
import yaml

from gkjax.contract import override
from gkjax.contract.compare import differing
from gkjax.contract.rewrite import Rewriter
from gkjax.diagnosis.repair.candidates import EditedContract, EditSpace
from gkjax.envs.legged.setup import load_setup
from tests.support import BIPED


def opened(files):
    subject = load_setup(*files)
    return subject, Rewriter(files[1], subject.robot.scene.naming(None))


def changed_lines(file):
    return [line for line in difflib.ndiff(file.before.splitlines(), file.after.splitlines()) if line[0] in "+-"]


def test_a_pattern_stays_a_pattern():
    subject, rewrite = opened(BIPED)
    file = rewrite(subject.contract, override(subject.contract, {"kp": {"*_knee_joint": 75}}))
    assert changed_lines(file)[1:] == ['+ kp: {"*": 40, "*_hip_yaw_joint": 30, "*_knee_joint": 75, "*_ankle_*": 20}']
    assert file.after.startswith("# The bundled biped.")


def test_gains_are_written_by_sdk_slot(g1):
    subject, rewrite = opened(g1)
    file = rewrite(subject.contract, override(subject.contract, {"kp": {"left_knee_joint": 77}}))
    wanted = yaml.safe_load(g1[1].read_text())
    wanted["stiffness"][3] = 77  # the knee is the SDK's fourth motor, and the policy's tenth joint
    assert file.in_kind and yaml.safe_load(file.after) == wanted


def test_a_field_with_no_place_in_a_deploy_file_gives_a_gkjax_contract(g1):
    subject, rewrite = opened(g1)
    file = rewrite(subject.contract, override(subject.contract, {"history.order": "newest_first"}))
    assert (file.in_kind, file.unwritable) == (False, ["history.order"])
    assert yaml.safe_load(file.after)["history"]["order"] == "newest_first"


@pytest.mark.slow
@pytest.mark.parametrize("robot", ["biped", "go2"])
def test_an_edit_of_each_kind_reads_back(robot, request, tmp_path):
    files = BIPED if robot == "biped" else request.getfixturevalue(robot)
    subject, rewrite = opened(files)
    original, kinds = subject.contract, {}
    for child in EditSpace(subject, rewrite.named).children(EditedContract()):
        kinds.setdefault(tuple(child.changes), child)
    assert len(kinds) > 15
    for child in kinds.values():
        wanted = override(original, child.overrides(original))
        path = tmp_path / "repaired.yaml"
        path.write_text(rewrite(original, wanted).after)
        assert differing(load_setup(files[0], path, files[2]).contract, wanted) == [], child.text
