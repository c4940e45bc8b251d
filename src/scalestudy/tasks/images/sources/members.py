"""The files in an archive, which is read where it is and never unpacked."""

import re
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from scalestudy.core.errors import StudyError


def check_member(archive: object, name: str, is_link: bool = False) -> None:
    if is_link or re.match(r"[/\\]|[A-Za-z]:", name) or ".." in re.split(r"[/\\]", name):
        raise StudyError(f"{archive}: its member {name} points outside the archive, so the archive is refused")


def members(path: Path, file: IO[bytes] | None = None) -> Iterator[tuple[tarfile.TarInfo, IO[bytes]]]:
    """The plain files of a tar archive, each to be read before the next is asked for."""
    try:
        with tarfile.open(path, fileobj=file) as archive:
            for member in archive:
                outside = member.linkname.startswith("/") or ".." in member.linkname.split("/")
                check_member(path, member.name, (member.issym() or member.islnk()) and outside)
                name = Path(member.name).name
                if member.isfile() and not name.startswith(".") and (content := archive.extractfile(member)):
                    yield member, content
            # tarfile takes a header that is cut short or damaged for the end of the archive.
            assert archive.fileobj is not None
            archive.fileobj.seek(archive.offset)
            if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError(f"it breaks off at offset {archive.offset}")
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise damaged(path, error) from error


def content_of(path: Path, file: IO[bytes]) -> bytes:
    try:
        return file.read()
    except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
        raise damaged(path, error) from error


def damaged(path: Path, error: Exception) -> StudyError:
    return StudyError(f"{path} is not a whole tar archive ({str(error).splitlines()[0]}); get it again")
