"""A dossier of real result folders."""

import hashlib
import shutil

import pytest

import gkjax
from gkjax import InvalidInput, Verdict, example
from tests.release import toys
from tests.support import BIPED, codes, edited

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dossier")]
REQUIREMENTS = {"R1": "It walks <b>upright</b>.", "R2": "No torque is over 1 N m."}
SECTIONS = {
    "performance": {"p0": 0.4, "p1": 0.8, "covers": "R1"},
    "safety": {"limits": {"torque": 1}, "n_episodes": 2, "covers": ["R2"]},
}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evidence")
    battery = toys.battery(folder, toys.BIPED, requirements=REQUIREMENTS, **SECTIONS)
    for category in SECTIONS:
        gkjax.gate(battery, only=category, out=folder / category)
    gkjax.run(*BIPED, seeds=64, seconds=3, out=folder / "run")
    return folder


@pytest.fixture
def results(written, tmp_path):
    return shutil.copytree(written, tmp_path / "results")


def statuses(dossier):
    return {own["name"]: own["status"] for own in dossier.summary["requirements"]}


def test_each_requirement_has_the_status_of_its_checks(results, tmp_path):
    dossier = gkjax.dossier(results, out=tmp_path / "dossier")
    assert (dossier.verdict, statuses(dossier)) == (Verdict.FAIL, {"R1": "met", "R2": "not met"})
    page = (tmp_path / "dossier/report.html").read_text()
    assert hashlib.sha256(example.POLICY.read_bytes()).hexdigest() in page and "<b>upright" not in page
    assert "NO_CERTIFICATE" in codes(dossier) and "no certification" in page and "too rare to show" in page


def test_a_check_that_did_not_run_meets_no_requirement(results):
    dossier = gkjax.dossier([results / "performance", results / "run"])
    assert (dossier.verdict, statuses(dossier)) == (Verdict.INCONCLUSIVE, {"R1": "met", "R2": "not tested"})
    assert any("R2" in sentence for sentence in dossier.summary["not_tested"])


@pytest.mark.parametrize(("name", "old", "new"), [("result.json", '"FAIL"', '"PASS"'), ("report.html", "FAIL", "PASS")])
def test_a_result_that_was_edited_is_no_evidence(results, name, old, new):
    edited(results / "safety" / name, results / "safety", (old, new))
    dossier = gkjax.dossier(results)
    assert (dossier.verdict, statuses(dossier)["R2"]) == (Verdict.INCONCLUSIVE, "undecided")
    assert "RESULT_CHANGED" in codes(dossier)


def test_a_removed_table_shows(results):
    assert gkjax.dossier(results / "run").verdict == Verdict.PASS
    (results / "run/trials.csv").unlink()
    assert "trials.csv" in str(gkjax.dossier(results / "run").findings)


def test_a_result_whose_checksum_was_taken_out_says_so(results):
    edited(results / "run/result.json", results / "run", ("gkjax-sha256:", ""))
    assert "RESULT_UNSEALED" in codes(gkjax.dossier(results / "run"))


def test_an_input_that_changed_afterwards_shows(results, tmp_path):
    scene = edited(example.SCENE, tmp_path, ('mass="5"', 'mass="5.01"'))
    gkjax.run(example.POLICY, example.CONTRACT, scene, seeds=64, seconds=3, out=results / "heavier")
    both = [results / "run", results / "heavier"]
    assert codes(gkjax.dossier(both)) == {"SEVERAL_SETUPS", "NO_CERTIFICATE"}
    edited(scene, tmp_path, ("5.01", "9"))
    dossier = gkjax.dossier(both)
    assert "INPUT_CHANGED" in codes(dossier) and dossier.verdict == Verdict.INCONCLUSIVE


def test_results_of_two_policies_are_refused(results):
    gkjax.run(example.DANCE_POLICY, example.DANCE_CONTRACT, example.SCENE, seeds=1, seconds=0.2, out=results / "dance")
    with pytest.raises(InvalidInput, match="a dossier holds the results of one"):
        gkjax.dossier(results)


def test_a_battery_cannot_cover_a_requirement_that_it_lacks(tmp_path):
    with pytest.raises(InvalidInput, match="no requirement R11"):
        gkjax.gate(toys.battery(tmp_path, toys.BIPED, requirements=REQUIREMENTS, performance={"covers": "R11"}))


def test_a_name_that_reads_as_a_decimal_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="put it in quotes"):
        gkjax.gate(toys.battery(tmp_path, toys.BIPED, requirements={1.10: "It walks."}, performance={}))
