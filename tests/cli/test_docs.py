"""The manual's examples run, and what it lists is what exists."""

import re
import shlex
from pathlib import Path

import pytest

import gkjax.example
from gkjax.cli.main import main
from gkjax.contract import load_contract
from gkjax.envs.legged.axes import AXES
from gkjax.envs.legged.task_files import load_task
from gkjax.release.battery import battery_of, read_battery

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page.name for page in sorted(ROOT.glob("docs/*.md")) if examples(page.name, "sh")])
def test_commands_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = "".join(examples(page, "sh")).splitlines()
    assert [main(shlex.split(line)[1:]) for line in lines] == [5 if " repair " in line else 0 for line in lines]


@pytest.mark.slow
def test_python_runs(capsys):
    exec("".join(examples("python.md", "python")), {})
    assert capsys.readouterr().out.startswith("PASS 0")


def test_the_policy_example_runs(monkeypatch):
    monkeypatch.chdir(gkjax.example.POLICY.parent)
    exec(examples("policies.md", "python")[0], names := {})
    assert names["action"].shape == (names["policy"].action_width,)


def test_files_load(tmp_path):
    (path := tmp_path / "example.yaml").write_text(examples("contracts.md", "yaml")[0])
    assert load_contract(path).obs_width == 21
    path.write_text(examples("studies.md", "yaml")[0])
    assert len(load_task(path).pushes) == 2


def test_the_walk_through_is_the_shipped_contract():
    shipped = (ROOT / "conf/contracts/playground_g1.yaml").read_text()
    assert shipped.partition("\n")[2] == examples("your-policy.md", "yaml")[0] and shipped.count("\n") <= 20


def test_every_axis_is_listed():
    text = (ROOT / "docs/trials.md").read_text()
    assert all(f"| `{name}` | {axis.unit} | {axis.meaning} |" in text for name, axis in AXES.items())


def test_links_lead_somewhere():
    def exists(page, name, anchor):
        if not (target := page.parent / name if name else page).exists() or not anchor:
            return target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text())]
    assert links and [link for link in links if not exists(*link)] == []


def test_batteries_load(tmp_path):
    for text in [*examples("gate.md", "yaml")[:2], *examples("attacks.md", "yaml"), *examples("risk.md", "yaml")]:
        (path := tmp_path / "battery.yaml").write_text(text)
        assert battery_of(read_battery(path), path).checks()
