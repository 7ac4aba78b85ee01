"""Writing a changed contract back into the user's own file format, with its comments and its order."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gkjax.contract.compare import differing
from gkjax.contract.formats import gaitkeeper, own, unitree_deploy, unitree_gym
from gkjax.contract.model import PER_JOINT, Contract
from gkjax.contract.naming import Naming
from gkjax.contract.writers import gaitkeeper as gaitkeeper_writer
from gkjax.contract.writers import own as own_writer
from gkjax.contract.writers import unitree_deploy as deploy_writer
from gkjax.contract.writers import unitree_gym as gym_writer
from gkjax.core.errors import GkjaxError
from gkjax.core.files import PathLike, read_bytes
from gkjax.core.yaml_edit import edit_yaml
from gkjax.core.yaml_io import MAX_BYTES, parse_yaml

_WRITERS = {own: own_writer, unitree_deploy: deploy_writer, gaitkeeper: gaitkeeper_writer, unitree_gym: gym_writer}
_OF_THE_MOTORS = frozenset(PER_JOINT) - {"default_pose", "action.scale", "action.offset", "action.clip"}


class Rewritten(NamedTuple):
    before: str
    after: str
    in_kind: bool  # otherwise both are gkjax contracts
    unwritable: list[str]  # the fields that the user's format has no place for
    superseded: list[str]  # fields that the user's keys changed, and that the new file now settles


def _unshared(data: Any) -> Any:
    """A copy in which no two places hold one object, as a YAML alias makes them do."""
    if isinstance(data, dict):
        return {key: _unshared(value) for key, value in data.items()}
    return [_unshared(item) for item in data] if isinstance(data, list) else data


@dataclass(frozen=True)
class Document:
    """A config's text, with the reader that understands it."""

    path: PathLike
    naming: Naming
    text: str
    data: dict[str, Any]
    reader: Any

    def read(self, data: dict[str, Any]) -> Contract:
        contract: Contract = self.reader.read(data, self.path, self.naming).complete()
        return contract

    def _edited(self, wanted: Contract, ignored: set[str]) -> dict[str, Any]:
        """One field at a time, since a new joint order gives every list a new meaning."""
        data, tried = _unshared(self.data), set(ignored)
        while True:
            now = self.read(data)
            if (field := next((field for field in differing(now, wanted) if field not in tried), None)) is None:
                return dict(data)
            tried.add(field)
            _WRITERS[self.reader].put(data, field, now, wanted)

    def named(self) -> frozenset[str]:
        """The per-joint fields that stay with their joints when only the file's list of joints is reordered."""
        now, data = self.read(self.data), _unshared(self.data)
        turned = now.model_copy(update={"joints": now.joints[1:] + now.joints[:1]})
        _WRITERS[self.reader].put(data, "joints", now, turned)
        try:
            return frozenset(PER_JOINT) - set(differing(now, self.read(data)))
        except GkjaxError:  # a wheel has taken a leg's place
            return _OF_THE_MOTORS

    def rewritten(self, before: Contract, after: Contract) -> Rewritten:
        """`before` is this file with the user's keys applied. What only they change is not written."""
        changed, given = differing(before, after), differing(self.read(self.data), before)
        ignored = set(given) - set(changed)
        text = edit_yaml(self.text, self.data, self._edited(after, ignored))
        got = self.read(parse_yaml(text.encode(), self.path, "contract"))
        if unwritable := [field for field in differing(got, after) if field not in ignored]:
            return as_contract(before, after)._replace(unwritable=unwritable)
        return Rewritten(self.text, text, True, [], [field for field in given if field in changed])


def as_contract(before: Contract, after: Contract) -> Rewritten:
    return Rewritten(own.dump_contract(before), own.dump_contract(after), False, [], [])


class Rewriter:
    """A file that cannot be edited, such as a training config or an ONNX file, becomes a gkjax contract."""

    def __init__(self, path: PathLike, naming: Naming) -> None:
        self.name, self.named, self._document = Path(path).name, _OF_THE_MOTORS, None
        try:
            data = parse_yaml(raw := read_bytes(path, "contract", MAX_BYTES), path, "contract")
            if isinstance(data, dict) and (reader := next((r for r in _WRITERS if r.recognises(data)), None)):
                document = Document(path, naming, raw.decode(), data, reader)
                self.named, self._document = document.named(), document
        except (GkjaxError, UnicodeDecodeError):
            pass

    def __call__(self, before: Contract, after: Contract) -> Rewritten:
        try:
            return self._document.rewritten(before, after) if self._document else as_contract(before, after)
        except GkjaxError:  # the edited text does not read back
            return as_contract(before, after)
