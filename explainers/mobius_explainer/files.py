"""Writing a file whole or not at all, and never over an input; telling one input from another."""

import os
import shutil
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

StrPath = str | os.PathLike[str]


def check_replaceable(path: Path) -> None:
    """Raise the error that writing `path` would meet, where that can be known beforehand."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise OSError(f"cannot write {path}: it is a folder or a device, not a file")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"cannot write {path}: permission denied")


def check_not_inputs(outputs: Iterable[Path], inputs: Iterable[StrPath | int]) -> None:
    """Inputs are paths or open files. Another name for one, such as a link, is the same file."""
    existing = [(path, path.stat()) for path in outputs if path.is_file()]
    for source in inputs if existing else ():
        if os.path.exists(source):
            for path, status in existing:
                if os.path.samestat(status, os.stat(source)):
                    raise ValueError(
                        f"{path} is an input, and a result would replace it: choose another folder"
                    )


def write_atomically(path: StrPath, content: str | bytes) -> None:
    """Write bytes, or text as UTF-8. If that fails half way, a file that was there is as it was."""
    final = Path(path).expanduser().resolve()
    check_replaceable(final)
    draft = final.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if final.exists():
                shutil.copymode(final, draft)
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


def digest(x: Any) -> str:
    """Of bytes, an image, an array, or anything with a stable repr. Saved runs hold these."""
    if isinstance(x, bytes):
        content = x
    elif hasattr(x, "getexif"):  # a PIL image
        content = f"{x.size} {x.mode} {x.getpalette()}".encode() + x.tobytes()
    elif getattr(x, "ndim", 0):
        array = np.asarray(x.detach().cpu().double() if hasattr(x, "detach") else x)
        content = f"{array.shape} {array.dtype}".encode() + array.tobytes()
    else:
        content = ascii(x).encode()
    return sha256(content).hexdigest()[:16]
