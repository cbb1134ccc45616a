"""Writing a file whole or not at all."""

import os
import shutil
from pathlib import Path
from uuid import uuid4

StrPath = str | os.PathLike[str]


def check_replaceable(path: Path) -> None:
    """Raise the error that writing `path` would meet, where that can be known beforehand."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise OSError(f"cannot write {path}: it is a folder or a device, not a file")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"cannot write {path}: permission denied")


def write_atomically(path: StrPath, text: str) -> None:
    """Write UTF-8 text. If that fails half way, a file that was there is as it was."""
    final = Path(path).expanduser().resolve()
    check_replaceable(final)
    draft = final.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if final.exists():
                shutil.copymode(final, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)
