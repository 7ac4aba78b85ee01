"""PyTorch's zip archives, from `torch.save` or TorchScript, read as NumPy arrays without PyTorch."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.files import MIB
from gkjax.policy.limits import MAX_FILE_BYTES, MAX_TOTAL_VALUES, bounded
from gkjax.policy.pickles import Instance, StandIn, unpickle

MAX_MEMBERS = 20_000
MAX_PICKLE_BYTES = 16 * MIB

_KINDS = {"Float": "<f4", "Double": "<f8", "Half": "<f2", "BFloat16": "<u2", "Long": "<i8", "Int": "<i4"}
_KINDS |= {"Short": "<i2", "Char": "i1", "Byte": "u1", "Bool": "?"}
_STORAGES = {f"torch.{kind}Storage": np.dtype(code) for kind, code in _KINDS.items()}
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError)


class Zip:
    """A zip in memory, whose members are bounded in number and in unpacked size. `origin` names it in refusals."""

    def __init__(self, data: bytes, origin: object) -> None:
        self.origin = origin
        try:
            self._file = zipfile.ZipFile(io.BytesIO(data))
        except _DAMAGE as error:
            raise InvalidInput(f"{origin}: not a whole zip archive ({error}); save or copy it again") from None
        members = self._file.infolist()
        if len(members) > MAX_MEMBERS or sum(member.file_size for member in members) > MAX_FILE_BYTES:
            limit = f"{MAX_MEMBERS:,} members and {MAX_FILE_BYTES // MIB} MiB unpacked"
            raise InvalidInput(f"{origin}: over the limit of {limit}; save a smaller policy")
        self.names = [member.filename for member in members]

    def read(self, name: str, limit: int = MAX_FILE_BYTES) -> bytes:
        try:
            member = self._file.getinfo(name)
            if member.file_size > limit:
                raise InvalidInput(f"{self.origin}: {name}: over the limit of {limit // MIB} MiB; save less in it")
            with self._file.open(member) as stream:
                return stream.read(member.file_size + 1)
        except KeyError:
            raise InvalidInput(f"{self.origin}: {name}: missing from the archive; save it again") from None
        except _DAMAGE as error:
            raise InvalidInput(f"{self.origin}: {name}: damaged ({error}); save or copy it again") from None


class TorchArchive:
    """`names` lists the members without the one folder that holds them all."""

    def __init__(self, data: bytes, origin: object) -> None:
        self._zip, self._values = Zip(data, origin), 0
        roots = [name for name in self._zip.names if name.partition("/")[2] == "data.pkl"]
        if len(roots) != 1:
            raise InvalidInput(f"{origin}: data.pkl: not a PyTorch archive; save it with PyTorch 1.6 or later")
        self._root = roots[0].removesuffix("data.pkl")
        self.names = [name.removeprefix(self._root) for name in self._zip.names if name.startswith(self._root)]
        self._storages: dict[tuple[str, str], np.ndarray] = {}
        if "byteorder" in self.names and self.read("byteorder").strip() != b"little":
            raise Unsupported(f"{origin}: byteorder: big-endian; save it on a little-endian machine")

    def read(self, name: str, limit: int = MAX_PICKLE_BYTES) -> bytes:
        return self._zip.read(self._root + name, limit)

    def load(self, name: str = "data", stand_ins: Mapping[str, StandIn] | None = None) -> Any:
        """The values in `NAME.pkl`, with the tensors of the folder `NAME` as arrays.

        `stand_ins` allows further names, as in `{"__torch__.*": Instance}`.
        """
        allowed: dict[str, StandIn] = dict.fromkeys(_STORAGES, Instance)
        allowed |= {
            "collections.OrderedDict": lambda _, args: {},
            "torch._utils._rebuild_tensor_v2": lambda _, args: self._tensor(*args[:4]),
            "torch._utils._rebuild_parameter": lambda _, args: args[0],
            **(stand_ins or {}),
        }
        return unpickle(self.read(f"{name}.pkl"), self._zip.origin, allowed, lambda id_: self._storage(name, *id_[1:3]))

    def _spend(self, values: int) -> None:
        self._values += values
        if self._values > MAX_TOTAL_VALUES:
            raise InvalidInput(f"holds over {MAX_TOTAL_VALUES:,} values; save a smaller policy")

    def _storage(self, folder: str, kind: Any, key: Any) -> np.ndarray:
        if not isinstance(key, str):
            raise ValueError("a storage has no name")
        if (place := (f"{folder}/{key}", kind.name)) not in self._storages:
            if place[0] not in self.names:
                raise InvalidInput(f"{place[0]:.80}: missing from the archive; save it again")
            values = np.frombuffer(self.read(place[0], MAX_FILE_BYTES), _STORAGES[kind.name])
            self._spend(values.size)
            if kind.name == "torch.BFloat16Storage":  # the upper half of a float32
                values = (values.astype(np.uint32) << 16).view(np.float32)
            self._storages[place] = values
        return self._storages[place]

    def _tensor(self, storage: Any, offset: Any, shape: Any, strides: Any) -> np.ndarray:
        if not isinstance(storage, np.ndarray) or storage.ndim != 1:
            raise ValueError("a tensor has no storage")
        if not all(isinstance(number, int) and number >= 0 for number in (offset, *shape, *strides)):
            raise ValueError("a tensor's layout is not made of whole numbers")
        if 0 in bounded(shape):
            return np.zeros(shape, storage.dtype)
        if offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True)) >= storage.size:
            raise ValueError("a tensor reaches past its storage")
        view = np.lib.stride_tricks.as_strided(storage[offset:], shape, [step * storage.itemsize for step in strides])
        self._spend(view.size)
        return view.copy()
