"""Writing a changed contract back into the user's own config, with its comments and its order kept.

An edited file is always read back and compared with the contract that was wanted. Where the format has no place for a
change, or cannot be edited at all, the result is a gkjax contract instead.
"""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gkjax.contract.compare import differing
from gkjax.contract.formats import yaml_format
from gkjax.contract.formats.common import ConfigReader, FieldWriter
from gkjax.contract.formats.own import dump_contract
from gkjax.contract.model import PER_JOINT, Contract
from gkjax.contract.naming import Naming
from gkjax.core.errors import GkjaxError
from gkjax.core.files import PathLike, read_bytes
from gkjax.core.yaml_edit import edit_yaml
from gkjax.core.yaml_io import MAX_BYTES, parse_yaml

# The per-joint fields that describe the motors. The others describe the policy's outputs.
_MOTOR_FIELDS = frozenset(PER_JOINT) - {"default_pose", "action.scale", "action.offset", "action.clip"}


class Rewritten(NamedTuple):
    """A config before and after a change.

    Attributes:
        before: The text before the change.
        after: The text after it.
        in_kind: Whether both texts are in the user's own format. Otherwise both are gkjax contracts.
        unwritable: The changed fields that the user's format has no place for.
        superseded: The fields that the user's keys had overridden, and that the new file now states.
    """

    before: str
    after: str
    in_kind: bool
    unwritable: list[str]
    superseded: list[str]


def _as_gkjax_contracts(before: Contract, after: Contract) -> Rewritten:
    return Rewritten(dump_contract(before), dump_contract(after), in_kind=False, unwritable=[], superseded=[])


def _unshared(data: Any) -> Any:
    """Copy plain data so that no two places hold the same object, as they do after a YAML alias."""
    if isinstance(data, dict):
        return {key: _unshared(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_unshared(item) for item in data]
    return data


@dataclass(frozen=True)
class _EditableConfig:
    """A config's text and data, with the reader and the writer of its format."""

    path: PathLike
    naming: Naming
    text: str
    data: dict[str, Any]
    reader: ConfigReader
    writer: FieldWriter

    def _contract_of(self, data: dict[str, Any]) -> Contract:
        return self.reader(data, self.path, self.naming).complete()

    def _edited_data(self, wanted: Contract, ignored: set[str]) -> dict[str, Any]:
        """Write one field at a time and read the data again, since a new joint order gives every list a new meaning."""
        data: dict[str, Any] = _unshared(self.data)
        tried = set(ignored)
        while True:
            current = self._contract_of(data)
            pending = [field for field in differing(current, wanted) if field not in tried]
            if not pending:
                return data
            tried.add(pending[0])
            self.writer(data, pending[0], current, wanted)

    def fields_kept_by_name(self) -> frozenset[str]:
        """Return the per-joint fields that stay with their joints when only the file's list of joints is reordered."""
        current = self._contract_of(self.data)
        rotated = current.model_copy(update={"joints": current.joints[1:] + current.joints[:1]})
        data = _unshared(self.data)
        self.writer(data, "joints", current, rotated)
        try:
            return frozenset(PER_JOINT) - set(differing(current, self._contract_of(data)))
        except GkjaxError:  # a wheel has taken a leg's place
            return _MOTOR_FIELDS

    def rewritten(self, before: Contract, after: Contract) -> Rewritten:
        """Write the change from `before` to `after`. What only the user's keys changed stays out of the file."""
        changed = differing(before, after)
        set_by_keys = differing(self._contract_of(self.data), before)
        ignored = set(set_by_keys) - set(changed)
        text = edit_yaml(self.text, self.data, self._edited_data(after, ignored))

        read_back = self._contract_of(parse_yaml(text.encode(), self.path, "contract"))
        unwritable = [field for field in differing(read_back, after) if field not in ignored]
        if unwritable:
            return _as_gkjax_contracts(before, after)._replace(unwritable=unwritable)
        superseded = [field for field in set_by_keys if field in changed]
        return Rewritten(self.text, text, in_kind=True, unwritable=[], superseded=superseded)


def _open_editable(path: PathLike, naming: Naming) -> _EditableConfig | None:
    content = read_bytes(path, "contract", MAX_BYTES)
    data = parse_yaml(content, path, "contract")
    found = yaml_format(data)
    if found is None or found.write is None:
        return None
    return _EditableConfig(path, naming, content.decode(), data, found.read, found.write)


class Rewriter:
    """Writes changes to a contract into the config that it was read from. It returns text, and touches no file.

    Attributes:
        name: The config's file name.
        named: The per-joint fields that stay with their joints when the config's list of joints is reordered, such as
            gains that are listed by SDK slot. The other fields stay with their places in the list.
    """

    def __init__(self, path: PathLike, naming: Naming) -> None:
        self.name = Path(path).name
        self.named = _MOTOR_FIELDS
        self._config: _EditableConfig | None = None
        with contextlib.suppress(GkjaxError, UnicodeDecodeError):  # such as an ONNX file, or a config with gaps
            config = _open_editable(path, naming)
            if config is not None:
                self.named = config.fields_kept_by_name()
                self._config = config

    def __call__(self, before: Contract, after: Contract) -> Rewritten:
        """Return the config's text before and after a change.

        Args:
            before: The contract that was loaded from the config, with the user's keys applied.
            after: The contract that is wanted.
        """
        if self._config is not None:
            with contextlib.suppress(GkjaxError):  # the edited text does not read back
                return self._config.rewritten(before, after)
        return _as_gkjax_contracts(before, after)
