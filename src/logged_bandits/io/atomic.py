"""Writing files so that a failure leaves the earlier ones whole."""

import os
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO

from logged_bandits.base.errors import InputError

Writer = Callable[[BinaryIO], object]


def check_folder(folder: Path) -> None:
    """Refuse a place that cannot take results, before the work that makes them."""
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not existing.is_dir():
        raise InputError(f"{existing} is a file, so results cannot go under it. Name a folder for --out.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"{existing} cannot be written to. Name another place for --out.")


def write_files(folder: Path, writers: Mapping[str, Writer]) -> None:
    """Write every file under a temporary name, and rename them only when all are complete."""
    check_folder(folder)
    drafts = {name: folder / f".{uuid.uuid4().hex}.part" for name in writers}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, write in writers.items():
            if (folder / name).is_dir():
                raise InputError(f"{folder / name} is a folder. Move it, or name another place for --out.")
            with drafts[name].open("wb") as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
        for name, draft in drafts.items():
            draft.replace(folder / name)
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror or error}. Name another place for --out."
        ) from error
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
