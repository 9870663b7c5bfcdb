"""Entry point of the `birdint` command. Maps exceptions to exit codes."""

import errno
import gc
import sys
from collections.abc import Sequence

from birdint_dagster.cli.parser import build_parser
from birdint_models.errors import InputError, RunStoppedError

DISK_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EIO)


def main(arguments: Sequence[str] | None = None) -> int:
    gc.set_threshold(20_000)  # the default triggers many collections during imports
    options = vars(build_parser().parse_args(arguments))
    try:
        return options.pop("handler")(**options) or 0
    except InputError as error:
        return _report_failure(2, error)
    except RunStoppedError as error:
        return _report_failure(1, error)
    except KeyboardInterrupt:
        return _report_failure(1, "Interrupted. Completed tables are kept.")
    except OSError as error:
        is_invalid_path = error.filename and error.errno not in DISK_ERRNOS
        return _report_failure(2 if is_invalid_path else 1, error)


def _report_failure(exit_code: int, message: object) -> int:
    print(f"birdint: {message}", file=sys.stderr)
    return exit_code
