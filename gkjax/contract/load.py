"""Reading any supported config, recognised by its content."""

from collections.abc import Mapping
from typing import Any

from gkjax.contract.edit import apply_preset, override
from gkjax.contract.model import Contract
from gkjax.contract.readers import gaitkeeper, own, unitree_deploy
from gkjax.contract.sdk import Naming
from gkjax.errors import InvalidInput
from gkjax.files import PathLike
from gkjax.yaml_io import read_yaml

READERS = {
    "a gkjax contract (schema: gkjax/contract/v1)": own,
    "a Unitree deploy.yaml": unitree_deploy,
    "a contract.live.yaml": gaitkeeper,
}


def load_contract(
    path: PathLike,
    naming: Naming | None = None,
    preset: str | None = None,
    changes: Mapping[str, Any] | None = None,
) -> Contract:
    """The contract in a file. A preset then fills its gaps, and `changes` have the last word."""
    data = read_yaml(path, "contract")
    reader = next((r for r in READERS.values() if isinstance(data, dict) and r.recognises(data)), None)
    if reader is None:
        raise InvalidInput(f"{path}: not a config that gkjax reads; give {' or '.join(READERS)}")
    contract: Contract = reader.read(data, path, naming or Naming())
    if preset:
        contract = apply_preset(contract, preset)
    return override(contract, changes) if changes else contract
