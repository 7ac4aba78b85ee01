"""The checks, by name."""

from typing import Any

from gkjax.core.result import Result
from gkjax.report.blocks import BLUE, RED, Block, Plot, Table
from gkjax.studies.stability import PD_LIMIT


def blocks(result: Result) -> list[Block]:
    checks = result.summary["checks"]
    margins = next(check["details"]["margins"] for check in checks if check["name"] == "pd_margin")

    def draw(figure: Any) -> None:
        panel = figure.subplots()
        panel.barh(
            list(margins), list(margins.values()), color=[RED if m >= PD_LIMIT else BLUE for m in margins.values()]
        )
        panel.axvline(PD_LIMIT, color="black", linestyle="--", linewidth=1)
        panel.set(xlabel="2 kd h / I + kp h² / I", ylim=(len(margins) - 0.5, -0.5))

    return [
        Table("Checks", ("check", "status", "detail"), [[c["name"], c["status"], c["message"]] for c in checks]),
        Plot(
            "PD margin", draw, (9, 0.8 + 0.17 * len(margins)), "An explicit PD loop is unstable past the dashed line."
        ),
    ]
