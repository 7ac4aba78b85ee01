"""Whether a contract fits a policy."""

from gkjax.contract.model import Contract
from gkjax.core.errors import InvalidInput


def check_widths(contract: Contract, origin: object, obs_width: int, action_width: int, policy: object) -> None:
    """`origin` and `policy` name the two files."""
    if obs_width != contract.obs_width:
        raise InvalidInput(
            f"{policy}: the policy takes {obs_width} observations, but the terms of {origin} give "
            f"{contract.obs_width} ({contract.layout()}); use the config that was exported with this policy"
        )
    if action_width != (count := len(contract.action_joints)):
        raise InvalidInput(
            f"{policy}: the policy gives {action_width} actions, but {origin} has {count} joints; "
            "use the config that was exported with this policy"
        )
