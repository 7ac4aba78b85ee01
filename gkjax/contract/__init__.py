"""Contracts: everything that stands between a robot's state and a policy, and between the policy and the motors.

Read the modules in this order:

- `model` and `terms` define a `Contract`. `pipeline` compiles one to arrays, and computes observations and targets.
- `formats` has a reader for each kind of config, and a writer for those that can be edited.
- `load` opens a file, `merge` compares it with other sources, and `edit` applies a preset and the user's keys.
- `build`, `draft`, `naming` and `from_scene` serve the readers.
- `compare` finds the fields in which two contracts differ, and `rewrite` puts such a change into the user's own file.
- `provenance` tells the user which fields were assumed.
"""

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
