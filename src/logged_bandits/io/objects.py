"""Files in object storage. Each is small enough to send, so that a Dask worker reads its own."""

import fnmatch
import itertools
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Self
from urllib.parse import quote, unquote

import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.base.passwords import scrubbed, without_passwords

_ADDRESS = re.compile(
    r"(?s)(?P<scheme>s3|s3a|gs|gcs)://(?:(?P<user>[^:/@]+)(?::(?P<secret>.+?))?@)?(?P<bucket>[^/?]*)/?(?P<key>.*?)"
    r"(?:\?(?P<options>\w+=.*))?",
    re.IGNORECASE,
)
_WILDCARD = re.compile(r"[*?[]")
_GCS_PATIENCE = "retry_limit_seconds=15"  # Its own default is a quarter of an hour.


@dataclass(frozen=True)
class StoredObject:
    """It has those attributes of a `Path` that tell a file's kind and its folders."""

    scheme: str
    place: PurePosixPath  # The bucket, then the key.
    stamp: tuple[int, int]  # Its size and time, as it was listed.
    storage: Any = field(compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.place}"

    @property
    def suffix(self) -> str:
        return self.place.suffix

    @property
    def stem(self) -> str:
        return self.place.stem

    @property
    def parent(self) -> PurePosixPath:
        return self.place.parent

    def absolute(self) -> Self:
        return self

    def opened(self) -> pa.NativeFile:
        return self.storage.open_input_file(str(self.place))

    def is_beside(self, place: PurePosixPath) -> bool:
        """Whether its storage shows an object or a folder there. The last name may be a pattern."""
        import pyarrow.fs

        try:
            if not _WILDCARD.search(place.name):
                return self.storage.get_file_info(str(place)).type != pyarrow.fs.FileType.NotFound
            inside = self.storage.get_file_info(pyarrow.fs.FileSelector(str(place.parent), allow_not_found=True))
        except OSError:  # Credentials may be for one folder alone.
            return False
        return any(fnmatch.fnmatchcase(one.base_name, place.name) for one in inside)

    def current_stamp(self) -> tuple[int, int] | None:
        about = self.storage.get_file_info(str(self.place))
        return _stamp(about) if about.is_file else None


File = Path | StoredObject


def is_in_storage(source: object) -> bool:
    return isinstance(source, str) and bool(_ADDRESS.fullmatch(source))


def stored_objects(source: str) -> tuple[list[StoredObject], dict[PurePosixPath, list[StoredObject]]]:
    """Those that an address names or matches, and all in each folder that it names or matches."""
    import pyarrow.fs

    address = _ADDRESS.fullmatch(source)
    assert address is not None
    scheme, pattern = address["scheme"].lower(), PurePosixPath(address["bucket"], address["key"].lstrip("/"))
    try:
        storage = pyarrow.fs.FileSystem.from_uri(_of_bucket(address))[0]

        def listed(folder: PurePosixPath, *, recursive: bool) -> list[Any]:
            return storage.get_file_info(pyarrow.fs.FileSelector(str(folder), True, recursive))

        def objects(found: list[Any]) -> list[StoredObject]:
            return [StoredObject(scheme, PurePosixPath(one.path), _stamp(one), storage) for one in found if one.is_file]

        found = [storage.get_file_info(str(pattern))]
        if found[0].type == pyarrow.fs.FileType.NotFound:
            if storage.get_file_info(address["bucket"]).type == pyarrow.fs.FileType.NotFound:
                raise InputError(f"There is no bucket {address['bucket']!r}. Check its name, and the server's address.")
            fixed = list(itertools.takewhile(lambda part: not _WILDCARD.search(part), pattern.parts))
            is_deep = len(pattern.parts) > len(fixed) + 1 or pattern.name == "**"
            found = listed(PurePosixPath(*fixed), recursive=is_deep) if len(fixed) < len(pattern.parts) else []
            found = [one for one in found if _matches(one.path.split("/"), pattern.parts)]
        folders = [PurePosixPath(one.path) for one in found if not one.is_file and pattern.name != "**"]
        return objects(found), {folder: objects(listed(folder, recursive=True)) for folder in folders}
    except (OSError, pa.ArrowException) as error:
        reason = scrubbed(str(error), [source]).partition("\n")[0][:300]
        raise InputError(
            f"{without_passwords(source)} cannot be reached ({reason}). Check the address and your credentials."
        ) from None


@contextmanager
def on_disk(file: File) -> Iterator[Path]:
    """For a library that reads only local files."""
    if isinstance(file, Path):
        yield file
        return
    with tempfile.TemporaryDirectory(prefix="logged-bandits-") as folder:
        copy = Path(folder, file.place.name)
        with file.opened() as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target, 2**24)
        try:
            yield copy
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(file))) from None


def _of_bucket(address: re.Match[str]) -> str:
    """The address that Arrow takes. A key is left out, since Arrow would want it escaped."""
    is_s3 = address["scheme"].lower().startswith("s3")
    login = ":".join(quote(unquote(part), safe="") for part in (address["user"], address["secret"]) if part)
    options = address["options"] or ""
    if not is_s3 and _GCS_PATIENCE.partition("=")[0] not in options:
        options = f"{options}&{_GCS_PATIENCE}".lstrip("&")
    return f"{'s3' if is_s3 else 'gs'}://{login}{'@' * bool(login)}{address['bucket']}{'?' * bool(options)}{options}"


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """As a glob of local files does: `**` is any number of folders, and no wildcard matches a hidden name."""
    if not (parts and pattern):
        return not parts and not pattern
    is_seen = not parts[0].startswith(".") or pattern[0].startswith(".")
    if pattern[0] == "**":
        return _matches(parts, pattern[1:] or ["*"]) or (is_seen and _matches(parts[1:], pattern))
    return is_seen and fnmatch.fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _stamp(about: Any) -> tuple[int, int]:
    return about.size, (about.mtime_ns or 0) // 10**9  # A listing may give finer times than the object itself does.
