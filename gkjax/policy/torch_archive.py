"""PyTorch's zip archives, from `torch.save` or from TorchScript, read as NumPy arrays without PyTorch.

An archive holds one folder. In it, `data.pkl` describes the objects, and each file under `data/` holds the raw numbers
of one storage. A tensor is a view of a storage, with an offset, a shape and strides.
"""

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
from gkjax.policy.pickles import PickledObject, StandIn, unpickle

MAX_MEMBERS = 20_000
MAX_PICKLE_BYTES = 16 * MIB

_DTYPE_BY_STORAGE = {
    "torch.FloatStorage": "<f4",
    "torch.DoubleStorage": "<f8",
    "torch.HalfStorage": "<f2",
    "torch.BFloat16Storage": "<u2",  # NumPy has no such float, so its bits are read and then widened
    "torch.LongStorage": "<i8",
    "torch.IntStorage": "<i4",
    "torch.ShortStorage": "<i2",
    "torch.CharStorage": "i1",
    "torch.ByteStorage": "u1",
    "torch.BoolStorage": "?",
}
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError)


class BoundedZip:
    """A zip archive in memory, whose members are limited in number and in unpacked size.

    Attributes:
        origin: What to call the archive in a refusal.
        names: The names of its members.
    """

    def __init__(self, data: bytes, origin: object) -> None:
        self.origin = origin
        try:
            self._file = zipfile.ZipFile(io.BytesIO(data))
        except _ZIP_DAMAGE as error:
            raise InvalidInput(f"{origin}: not a whole zip archive ({error}); save or copy it again") from None
        members = self._file.infolist()
        if len(members) > MAX_MEMBERS or sum(member.file_size for member in members) > MAX_FILE_BYTES:
            limit = f"{MAX_MEMBERS:,} members and {MAX_FILE_BYTES // MIB} MiB unpacked"
            raise InvalidInput(f"{origin}: over the limit of {limit}; save a smaller policy")
        self.names = [member.filename for member in members]

    def read(self, name: str, limit: int = MAX_FILE_BYTES) -> bytes:
        """Return the content of a member of at most `limit` bytes."""
        try:
            member = self._file.getinfo(name)
            if member.file_size > limit:
                raise InvalidInput(f"{self.origin}: {name}: over the limit of {limit // MIB} MiB; save less in it")
            with self._file.open(member) as stream:
                return stream.read(member.file_size + 1)  # reading past the end makes zipfile verify the checksum
        except KeyError:
            raise InvalidInput(f"{self.origin}: {name}: missing from the archive; save it again") from None
        except _ZIP_DAMAGE as error:
            raise InvalidInput(f"{self.origin}: {name}: damaged ({error}); save or copy it again") from None


class TorchArchive:
    """An archive that PyTorch wrote.

    Attributes:
        names: The names of its members, without the one folder that holds them all.
    """

    def __init__(self, data: bytes, origin: object) -> None:
        self._zip = BoundedZip(data, origin)
        self._storages: dict[tuple[str, str], np.ndarray] = {}
        self._values_read = 0
        pickles = [name for name in self._zip.names if name.partition("/")[2] == "data.pkl"]
        if len(pickles) != 1:
            raise InvalidInput(f"{origin}: data.pkl: not a PyTorch archive; save it with PyTorch 1.6 or later")
        self._folder = pickles[0].removesuffix("data.pkl")
        self.names = [name.removeprefix(self._folder) for name in self._zip.names if name.startswith(self._folder)]
        if "byteorder" in self.names and self.read("byteorder").strip() != b"little":
            raise Unsupported(f"{origin}: byteorder: big-endian; save it on a little-endian machine")

    def read(self, name: str, limit: int = MAX_PICKLE_BYTES) -> bytes:
        """Return the content of one of `names`, of at most `limit` bytes."""
        return self._zip.read(self._folder + name, limit)

    def load(self, name: str = "data", stand_ins: Mapping[str, StandIn] | None = None) -> Any:
        """Return the values in one of the archive's pickles, with its tensors as NumPy arrays.

        Args:
            name: The pickle's name without `.pkl`. Its storages are in the folder of the same name.
            stand_ins: Further names that the pickle may use, such as `{"__torch__.*": PickledObject}`.
        """
        allowed: dict[str, StandIn] = {
            **dict.fromkeys(_DTYPE_BY_STORAGE, PickledObject),
            "collections.OrderedDict": lambda _, args: {},
            "torch._utils._rebuild_tensor_v2": lambda _, args: self._tensor(*args[:4]),
            "torch._utils._rebuild_parameter": lambda _, args: args[0],
            **(stand_ins or {}),
        }

        def storage(persistent_id: Any) -> np.ndarray:
            """The id is ("storage", the storage's class, its key, its device, its size)."""
            return self._storage(name, *persistent_id[1:3])

        return unpickle(self.read(f"{name}.pkl"), self._zip.origin, allowed, storage)

    def _count_values(self, count: int) -> None:
        self._values_read += count
        if self._values_read > MAX_TOTAL_VALUES:
            raise InvalidInput(f"holds over {MAX_TOTAL_VALUES:,} values; save a smaller policy")

    def _storage(self, folder: str, storage_class: Any, key: Any) -> np.ndarray:
        if not isinstance(key, str):
            raise ValueError("a storage has no name")
        member = f"{folder}/{key}"
        if (member, storage_class.name) not in self._storages:
            if member not in self.names:
                raise InvalidInput(f"{member:.80}: missing from the archive; save it again")
            values = np.frombuffer(self.read(member, MAX_FILE_BYTES), _DTYPE_BY_STORAGE[storage_class.name])
            self._count_values(values.size)
            if storage_class.name == "torch.BFloat16Storage":  # it is the upper half of a float32
                values = (values.astype(np.uint32) << 16).view(np.float32)
            self._storages[member, storage_class.name] = values
        return self._storages[member, storage_class.name]

    def _tensor(self, storage: Any, offset: Any, shape: Any, strides: Any) -> np.ndarray:
        """Copy a tensor out of its storage, once it is known to lie within it."""
        if not isinstance(storage, np.ndarray) or storage.ndim != 1:
            raise ValueError("a tensor has no storage")
        if not all(isinstance(number, int) and number >= 0 for number in (offset, *shape, *strides)):
            raise ValueError("a tensor's layout is not made of whole numbers")
        if 0 in bounded(shape):
            return np.zeros(shape, storage.dtype)
        last_index = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        if last_index >= storage.size:
            raise ValueError("a tensor reaches past its storage")
        byte_strides = [stride * storage.itemsize for stride in strides]
        view = np.lib.stride_tricks.as_strided(storage[offset:], shape, byte_strides)
        self._count_values(view.size)
        return view.copy()
