"""A battery's checks as pytest tests. pytest loads this in every run, so it imports nothing heavy until it has work."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

import gkjax

_SUFFIXES = (".yaml", ".yml")


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the options that name the policies and the folder for reports."""
    group = parser.getgroup("gkjax")
    group.addoption("--gkjax-policy", metavar="PATH", help="the policy under test, in place of a battery's own")
    group.addoption("--gkjax-baseline", metavar="PATH", help="the policy to compare with, in place of a battery's own")
    group.addoption("--gkjax-out", metavar="DIR", help="write each category's reports under this folder")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> "BatteryFile | None":
    """Collect `NAME.battery.yaml` anywhere, and any YAML file that is named beside `--gkjax-policy`."""
    named = parent.config.getoption("gkjax_policy") and parent.session.isinitpath(file_path)
    if file_path.suffix in _SUFFIXES and (named or file_path.stem.rpartition(".")[2] == "battery"):
        return BatteryFile.from_parent(parent, path=file_path)
    return None


class BatteryFile(pytest.File):
    """A battery as a file of tests. Each category runs once, when the first of its checks asks."""

    def collect(self) -> Iterator[pytest.Item]:
        """Yield one test for each check of the battery."""
        from gkjax.release.battery import battery_of, read_battery

        self._results: dict[str, gkjax.Result | gkjax.GkjaxError] = {}
        try:
            data = read_battery(self.path)
            compared: dict[str, Any] = {"regression": {}} if self.config.getoption("gkjax_baseline") else {}
            checks = battery_of(compared | data, self.path).checks()
        except gkjax.GkjaxError as error:
            raise self.CollectError(f"{error.verdict}: {error}") from None
        for category, name in checks:
            yield CheckItem.from_parent(self, name=f"{category}[{name}]", battery=self, check=(category, name))

    def result(self, category: Any) -> gkjax.Result | gkjax.GkjaxError:
        """Return the result of one category, or its refusal."""
        if category not in self._results:
            policy, baseline, out = (self.config.getoption(f"gkjax_{name}") for name in ("policy", "baseline", "out"))
            folder = out and Path(out, self.path.stem, category)
            baseline = baseline if category == "regression" else None
            try:
                self._results[category] = gkjax.gate(self.path, policy, baseline=baseline, only=[category], out=folder)
            except gkjax.GkjaxError as error:
                self._results[category] = error
        return self._results[category]


class CheckItem(pytest.Item):
    """One check as a test. An undecided check fails, since it is no pass."""

    def __init__(self, *, battery: BatteryFile, check: tuple[str, str], **node: Any) -> None:
        super().__init__(**node)
        self._battery = battery
        self._check = check

    def runtest(self) -> None:
        """Fail unless the check passes."""
        category, name = self._check
        result = self._battery.result(category)
        if isinstance(result, gkjax.GkjaxError):
            pytest.fail(f"{result.verdict}: {result}", pytrace=False)
        (check,) = (check for check in result.summary["checks"] if check["name"] == name)
        self.user_properties.append(("detail", check["detail"]))
        if check["status"] != gkjax.Verdict.PASS:
            pytest.fail(f"{check['status']}: {check['detail']}", pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        """Tell pytest where the test is."""
        return self.path, 0, self.name
