"""Writes a file whole or not at all."""

import os
import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class OutputError(Exception):
    """Why a file cannot be written, in one line."""

    def __init__(self, path: Path, reason: str | None) -> None:
        super().__init__(f"cannot write {path}: {reason}; name another file")


def check(path: Path, source: Path) -> None:
    """Refuses, before any work is done, a `path` that cannot be written or that is the `source`."""
    target = Path(os.path.realpath(path))
    if os.path.lexists(path):
        if not path.is_file():
            raise OutputError(path, "it is not a regular file")
        if source.exists() and path.samefile(source):
            raise OutputError(path, "it is the input")
        if not os.access(path, os.W_OK):
            raise OutputError(path, "it is read-only")
    if not target.parent.is_dir():
        raise OutputError(path, "its folder does not exist")
    if not os.access(target.parent, os.W_OK):
        raise OutputError(path, "its folder is read-only")


@contextmanager
def held_signals() -> Iterator[None]:
    """Puts off the signals that end a program. A mask would not do, as PyTorch's threads would take them."""
    caught: list[int] = []
    ending = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
    before = {number: signal.signal(number, lambda came, _: caught.append(came)) for number in ending}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for came in caught:
            signal.raise_signal(came)


def write(path: Path, content: bytes) -> None:
    """Writes beside `path` and then renames. It follows a link, and keeps the permissions."""
    target = Path(os.path.realpath(path))
    try:
        with held_signals(), tempfile.TemporaryDirectory(dir=target.parent, prefix=".microgpt-") as folder:
            partial = Path(folder, "partial")
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                with suppress(PermissionError):  # only a privileged process may give a file away
                    os.chown(partial, target.stat().st_uid, target.stat().st_gid)
                with suppress(PermissionError):  # some file systems have no permissions
                    shutil.copymode(target, partial)
            partial.replace(target)
    except OSError as error:
        raise OutputError(path, error.strerror) from error
