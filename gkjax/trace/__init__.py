"""Traces: recordings of a policy in someone else's loop, and the loaders that read them.

`model` defines a `Trace`, which is a set of optional, timestamped channels. `recordings` loads the files that
`gkjax.recorder` writes, and `archive` opens such files safely. `tables` and `bags` open other people's logs, and
`columns` says which of their columns holds which signal.

To read another kind of log, write a module with the two functions of a `TraceLoader` and add it to `LOADERS`.
"""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from gkjax.core.errors import InvalidInput
from gkjax.core.files import PathLike
from gkjax.trace import recordings, tables
from gkjax.trace.model import STATE, Channel, ChannelName, Trace, TraceManifest

__all__ = ["LOADERS", "STATE", "Channel", "ChannelName", "Trace", "TraceLoader", "TraceManifest", "load_trace"]


class TraceLoader(NamedTuple):
    """How one kind of log is read.

    Attributes:
        accepts: Says whether a path holds this kind of log.
        load: Reads the path into a trace, with every channel that the log holds. It is also given the channels
            that the caller needs, so that it can refuse a log that lacks one in the words of the log's own format.
    """

    accepts: Callable[[Path], bool]
    load: Callable[[Path, Collection[ChannelName]], Trace]


# The first loader that accepts a path reads it. The last accepts any path, and says what is wrong with an unknown file.
LOADERS = [
    TraceLoader(recordings.holds_journal, recordings.load_journal),
    TraceLoader(lambda path: True, recordings.load_archive),
]


def load_trace(path: PathLike, needs: Collection[ChannelName] = (), columns: PathLike | None = None) -> Trace:
    """Read a trace from a file or a folder.

    Args:
        path: A table, a ROS bag, or a log of any kind that one of `LOADERS` accepts.
        needs: The channels that the caller cannot do without.
        columns: The file that maps the columns of a log that is a table.

    Returns:
        The trace, with every channel that the log holds.

    Raises:
        InvalidInput: The log is damaged, or lacks a channel that is needed.
        Unsupported: The log is of a later version, or of a robot that gkjax cannot represent.
    """
    path = Path(path).expanduser()
    if tables.holds_table(path):
        from gkjax.trace.columns import load_table

        trace = load_table(path, columns)
    elif columns:
        raise InvalidInput(f"columns: {path} is not a CSV, Parquet or ROS log; remove this key")
    else:
        loader = next(loader for loader in LOADERS if loader.accepts(path))
        trace = loader.load(path, needs)
    for name in needs:
        if not trace.has(name):
            held = ", ".join(trace.channels)
            raise InvalidInput(f"{path}: {name}: missing; record it (the trace holds {held})")
    return trace
