"""The typed contract, its readers and its edits."""

from gkjax.contract.build import build_contract
from gkjax.contract.edit import override
from gkjax.contract.formats.own import contract_data, dump_contract
from gkjax.contract.load import load_contract
from gkjax.contract.model import DEFAULT_DRIVE, Contract, Drive, Source
from gkjax.contract.naming import Naming
from gkjax.contract.provenance import assumptions

__all__ = [
    "DEFAULT_DRIVE",
    "Contract",
    "Drive",
    "Naming",
    "Source",
    "assumptions",
    "build_contract",
    "contract_data",
    "dump_contract",
    "load_contract",
    "override",
]
