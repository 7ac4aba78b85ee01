"""An output folder, which holds the files of one run and never loses a file of the user's.

A command first sets the earlier run's reports aside, so that whatever then goes wrong, an old pass cannot be taken for
its answer. Its own files are written into a hidden folder, and moved into place only when all are complete.
"""

import contextlib
import os
import shutil
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from gkjax.core.errors import InvalidInput
from gkjax.core.files import check_writable
from gkjax.report.ownership import is_own_report, own_files, stored_result

RESULT = "result.json"
TRIALS = "trials.csv"
PARTIAL = "trials.partial.csv"
SEALED = (RESULT, "junit.xml", "report.md", "report.html")  # in the order in which they are set aside
PREVIOUS = ".previous"
_WRITING = ".writing"
_OLD = ".old"  # so that no search for junit.xml finds one that was set aside


class FolderBusy(InvalidInput):
    """Another command is writing to the output folder."""


def foreign(path: Path, key: str) -> InvalidInput:
    """Return the refusal to replace a file of the user's. `key` is the one that named the place."""
    return InvalidInput(
        f"{path}: {key}: gkjax did not write this file, or it was edited since; move it, or choose another place"
    )


@contextlib.contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn a failure of the file system into a refusal that names the place."""
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"{path}: cannot write ({error.strerror}); choose another folder") from None


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock the folder itself, which leaves no file behind, and which the system undoes if the process dies."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    with writing_to(folder):
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FolderBusy(f"{folder}: out: another gkjax command is writing here; choose another folder") from None
        except OSError:
            pass  # some network file systems cannot lock a folder
        yield
    finally:
        os.close(descriptor)


class OutputFolder:
    """The folder that the key `out` names."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.staging = path / _WRITING
        self._previous = path / PREVIOUS

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other commands out. A folder that is made for this, and then left empty, is removed again."""
        check_writable(self.path)
        made = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        with writing_to(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
        with _locked(self.path):
            try:
                yield
            finally:
                with contextlib.suppress(OSError):  # a folder stays if it holds anything
                    for folder in made:
                        folder.rmdir()

    def own(self) -> set[str]:
        """Return the names of the files here that gkjax wrote, and that are unchanged."""
        results = (self.path / RESULT, self._previous / (RESULT + _OLD), self.staging / RESULT)
        with writing_to(self.path):
            return own_files(self.path, results) | {name for name in SEALED if is_own_report(self.path / name)}

    def refuse_foreign(self, names: Collection[str]) -> None:
        """Refuse the folder if a file of the user's has one of these names."""
        own = self.own()
        for name in names:
            if os.path.lexists(self.path / name) and name not in own:
                raise foreign(self.path / name, "out")

    def holds_a_shard(self) -> bool:
        """Say whether the result here is that of a shard."""
        return "shard" in (stored_result(self.path / RESULT).get("manifest") or ())

    def set_reports_aside(self, jobs: bool = False) -> None:
        """Move the earlier run's reports out of sight. Its other files stay for now, since they may be inputs.

        Args:
            jobs: Whether to do the same in the numbered folders, as is done anyway where the earlier run was a sweep.
        """
        earlier = stored_result(self.path / RESULT)
        own = self.own()
        with writing_to(self.path):
            if RESULT in own and not earlier.get("summary"):  # a refusal, which must not displace a real result
                (self.path / RESULT).unlink()
                own.remove(RESULT)
            for name in (*SEALED, TRIALS):
                if name in own:
                    self._previous.mkdir(exist_ok=True)
                    (self.path / name).replace(self._previous / (name + _OLD))
            (self.path / PARTIAL).unlink(missing_ok=True)
            if jobs or earlier.get("command") == "sweep":
                for job in self.path.iterdir():
                    if job.name.isdecimal() and job.is_dir():
                        OutputFolder(job).set_reports_aside()

    def publish(self, names: Collection[str], stale: Collection[str]) -> None:
        """Move the staged files into place, with result.json last, and the earlier run's `stale` files out of it."""
        with writing_to(self.path):
            for name in stale:
                if name in (*SEALED, TRIALS):
                    (self.path / name).unlink()
                else:
                    self._previous.mkdir(exist_ok=True)
                    (self.path / name).replace(self._previous / name)
            for name in sorted(names, key=lambda name: name == RESULT):
                (self.staging / name).replace(self.path / name)
            for name in (*SEALED, TRIALS):
                (self._previous / (name + _OLD)).unlink(missing_ok=True)
        shutil.rmtree(self.staging, ignore_errors=True)
        with contextlib.suppress(OSError):  # it stays if it holds anything
            self._previous.rmdir()


def clear_copy(place: Path, key: str) -> None:
    """Remove the earlier run's report from a place that a battery names, or refuse a place that holds another file."""
    if is_own_report(place):
        with writing_to(place):
            place.unlink()
    elif os.path.lexists(place):
        raise foreign(place, key)
