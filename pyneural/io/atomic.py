"""Writing a file so that a crash leaves the old one or the new one, and never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Gives a path to write to. If the block ends without an error, that file takes the place of `path`."""
    import shutil  # these two are slow to import
    import tempfile

    target = Path(path).resolve()  # a link keeps pointing to the file
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {os.fspath(path)}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {os.fspath(path)}: it is a folder or a device, not a file")
    with tempfile.TemporaryDirectory(prefix=".pyneural-", dir=target.parent) as folder:
        draft, blank = Path(folder, "draft"), Path(folder, "blank")
        yield draft
        blank.touch()  # has the permissions of an ordinary new file, whatever the writer chose
        shutil.copymode(target if target.exists() else blank, draft)
        _flush(draft)
        draft.replace(target)
    _flush(target.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
