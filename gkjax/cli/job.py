"""One job: its keys in, its files and exit code out."""

import contextlib
import os
import sys
import traceback
from pathlib import Path
from typing import Any

from gkjax.cli.commands import commands
from gkjax.cli.progress import open_progress
from gkjax.errors import GkjaxError
from gkjax.files import write_text
from gkjax.result import EXIT_BUG, EXIT_CODES, Result, Verdict


def complain(error: Exception) -> int:
    """Say in one line what went wrong, and give its exit code."""
    if os.environ.get("GKJAX_DEBUG") == "1":
        traceback.print_exception(error)
    if isinstance(error, GkjaxError):
        print(f"gkjax: {error.verdict}: {error}", file=sys.stderr)
        return EXIT_CODES[Verdict(error.verdict)]
    cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    print(f"gkjax: this is a bug in gkjax ({cause}); run it with GKJAX_DEBUG=1 and report it", file=sys.stderr)
    return EXIT_BUG


def _leave_refusal(name: str, error: GkjaxError, out: Path) -> None:
    """For programs that read result.json. An earlier result is never lost to a mistyped command."""
    from gkjax.report.write import result_json

    manifest: dict[str, Any] = {"engine": None, "device": None, "versions": {}, "inputs": {}, "config": {}}
    with contextlib.suppress(GkjaxError, OSError):  # the folder itself may be what was refused
        if not (out / "result.json").exists():
            refusal = Result(name, Verdict(error.verdict), str(error), "L0", manifest=manifest)
            write_text(out / "result.json", result_json(refusal))


def run_job(name: str, keys: dict[str, Any], out: Path | None, chosen: bool) -> int:
    """`chosen` says that the user asked for `out`, and so may look there even after a refusal."""
    from gkjax.report.console import print_result

    try:
        with contextlib.closing(open_progress()) as progress:
            result = commands()[name].function(**keys | {"out": out, "progress": progress})
        print_result(result)
    except Exception as error:
        if out and chosen and isinstance(error, GkjaxError):
            _leave_refusal(name, error, out)
        return complain(error)
    if out:
        print(f"wrote {out / 'report.html'}, with result.json beside it")
    return 0 if name == "demo" else result.exit_code
