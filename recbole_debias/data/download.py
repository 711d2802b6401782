"""Fetching a data set that the user named and does not have."""

import http.client
import logging
import math
import shutil
import tempfile
import urllib.request
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from recbole_debias.data.reading.unpacking import check_zip
from recbole_debias.errors import InputError, nearest
from recbole_debias.settings.files import RECBOLE, read_settings
from recbole_debias.settings.source import Source
from recbole_debias.terminal import progress

logger = logging.getLogger(__name__)

_CHUNK = 2**20


def download(source: Source, dataset: str, url: str | None, show_progress: bool) -> None:
    """The folder appears whole or not at all."""
    known = read_settings(RECBOLE / "properties" / "dataset" / "url.yaml")
    url = url or known.get(dataset)
    if not url:
        present = [path.name for path in source.path.parent.glob("*")]
        raise InputError(
            f"'{dataset}' is not a file, a folder in {source.path.parent} or a data set that RecBole can download. "
            + nearest(dataset, [*known, *present])
        )
    logger.info("Downloading %s from %s", source.name, url)
    source.path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".download-", dir=source.path.parent) as scratch:
            archive, folder = Path(scratch, "archive.zip"), Path(scratch, "folder")
            with urllib.request.urlopen(url, timeout=30) as response, archive.open("wb") as file:
                chunks = math.ceil(int(response.headers.get("Content-Length", 0)) / _CHUNK)
                for chunk in progress(iter(lambda: response.read(_CHUNK), b""), "Download", chunks, show_progress):
                    file.write(chunk)
            _unpack(archive, folder, source.name)
            folder.rename(source.path)
    except (OSError, ValueError, http.client.HTTPException, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Could not download {source.name} from {url}: {error}. If this machine is offline, "
            f"fetch the zip elsewhere and put {source.name}.inter in {source.path}."
        ) from None


def _unpack(archive: Path, folder: Path, name: str) -> None:
    """Only the files that we read, under names of our own choosing."""
    folder.mkdir()
    check_zip(archive)
    with zipfile.ZipFile(archive) as files:
        paths = {member: PurePosixPath(member) for member in files.namelist()}
        paths = {
            member: path
            for member, path in paths.items()
            if path.suffix in (".inter", ".item", ".user") and not path.name.startswith(".")
        }
        is_split = sum(path.suffix == ".inter" for path in paths.values()) > 1
        for member, path in paths.items():
            ending = "".join(path.suffixes[-2:]) if is_split and path.suffix == ".inter" else path.suffix
            with files.open(member) as packed, (folder / f"{name}{ending}").open("xb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
    if not any(folder.glob("*.inter")):
        raise ValueError("the zip holds no .inter file")
