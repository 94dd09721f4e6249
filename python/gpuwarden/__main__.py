"""The `gpuwarden` command. It lies in the extension module, so the wheel holds its code once."""

import os
import signal
import sys
from contextlib import suppress

from . import _native
from ._child import python_command


def main() -> None:
    # Undo what Python has done to the process, since the jobs that a command starts inherit it.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    _restore_locale()
    _native.main(["gpuwarden", *sys.argv[1:]], python_command("__main__"))


def _restore_locale() -> None:
    """In the C locale, Python sets LC_CTYPE to a UTF-8 one."""
    with suppress(OSError), open("/proc/self/environ", "rb") as file:
        given = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
        os.environb.pop(b"LC_CTYPE", None)
        if b"LC_CTYPE" in given:
            os.environb[b"LC_CTYPE"] = given[b"LC_CTYPE"]


if __name__ == "__main__":
    main()
