"""The manual's examples run, and what it lists is what exists."""

import re
import shlex
import shutil
import textwrap
from pathlib import Path

import pytest

import gkjax.example
from gkjax.cli import commands
from gkjax.cli.arguments import parse
from gkjax.cli.main import main
from gkjax.contract import load_contract
from gkjax.core.result import EXIT_CODES
from gkjax.envs.legged.axes import AXES
from gkjax.envs.legged.task_files import load_task
from gkjax.release.battery import battery_of, read_battery
from scripts import write_reference

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
FOLLOWED = ("tutorial.md", "../README.md")  # these pages also state each command's answer
MANUAL = sorted(str(page.relative_to(ROOT / "docs")) for page in ROOT.glob("docs/**/*.md"))


def examples(page, language):
    blocks = re.findall(rf"```{language}\n(.*?) *```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return [textwrap.dedent(block) for block in blocks]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.long] * page.startswith("guides"))
        for page in MANUAL
        if examples(page, "sh") and page not in FOLLOWED
    ],
)
def test_commands_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = "".join(examples(page, "sh")).splitlines()
    assert [main(shlex.split(line)[1:]) for line in lines] == [5 if " repair " in line else 0 for line in lines]


@pytest.mark.long
@pytest.mark.parametrize("page", FOLLOWED)
def test_each_command_answers_as_the_page_says(page, tmp_path, monkeypatch, capsys):
    """The README's other commands install gkjax. `.ci/run` runs those, and then `make test`."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(gkjax.example.POLICY, "policy.onnx")
    shutil.copy(gkjax.example.SCENE, "scene.xml")
    faulty = gkjax.example.CONTRACT.read_text().replace("joint_vel_rel: {scale: 0.05", "joint_vel_rel: {scale: 1")
    Path("deploy.yaml").write_text(faulty)
    Path("battery.yaml").write_text("".join(examples(page, "yaml")))
    for block, stated in zip(examples(page, "sh"), examples(page, "text"), strict=True):
        (line,) = (line for line in block.splitlines() if line.startswith("gkjax "))
        words = shlex.split(line)[1:]
        code = main(words + ["seconds=0.1"] * (words[0] == "view"))
        printed = capsys.readouterr().out
        assert re.match(re.escape(stated).replace(r"\.\.\.", r"[\d.]+"), printed), printed
        assert code == EXIT_CODES.get(stated.partition(":")[0], 0)


def test_the_commands_that_are_not_run_have_real_keys():
    lines = [line for page in MANUAL for line in "".join(examples(page, "console")).splitlines()]
    calls = [shlex.split(line)[1:] for line in lines if line.startswith("gkjax ")]
    assert len(calls) > 30
    for name, *words in calls:
        parse(commands()[name], words)


@pytest.mark.parametrize("name", write_reference.PAGES)
def test_the_reference_is_up_to_date(name):
    assert (ROOT / "docs" / name).read_text() == write_reference.PAGES[name](), "run python -m scripts.write_reference"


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
    guides = [text for page in MANUAL if page.startswith("guides") for text in examples(page, "yaml")]
    for text in [
        *examples("gate.md", "yaml")[:2],
        *examples("attacks.md", "yaml"),
        *examples("risk.md", "yaml"),
        *guides,
    ]:
        (path := tmp_path / "battery.yaml").write_text(text)
        assert battery_of(read_battery(path), path).checks()
