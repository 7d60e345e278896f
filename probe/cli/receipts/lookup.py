"""From a word on the command line to a receipt, and to the envelope beside it."""

import os
import re
from pathlib import Path

from probe.cli.receipts.output import warn
from receipts import catalog, jsonio, reading, store, verify
from receipts.authenticity import Authenticity
from receipts.errors import InputError
from receipts.reading import Document
from receipts.render import view


def load(reference: str, *, skip_damaged: bool = False) -> tuple[Path, Document]:
    """`latest` passes over a damaged run only on request: an older pass must not stand in."""
    if reference == "latest":
        return _latest(store.store_folder(), skip_damaged)
    if not re.fullmatch(r"[0-9a-f]{4,32}", reference) or os.path.isfile(reference):
        return Path(reference), reading.read(Path(reference))
    folder = store.store_folder()
    names = catalog.find(folder, reference)
    if not names:
        raise InputError(
            f"{reference} is no file, and no run in {folder} has such an id; "
            "`genesis-probe receipts list` shows the ids"
        )
    if len(names) > 1:
        raise InputError(f"{len(names)} run ids start with {reference}; give more of the id")
    return folder / names[0], catalog.read(folder, names[0])


def view_of(path: Path, document: Document) -> view.View:
    signed = authenticate(path, document, None) == Authenticity.UNCHECKED
    return view.build(verify.examine(document), str(path), signed)


def authenticate(path: Path, document: Document, key_file: str | None) -> Authenticity:
    envelope = store.envelope_path(path)
    if not os.path.lexists(envelope):
        envelope = store.envelope_path(Path(os.path.realpath(path)))
    if key_file is None:
        return Authenticity.UNCHECKED if os.path.isfile(envelope) else Authenticity.UNSIGNED
    from receipts import keys, sign

    key = keys.load_public_key(key_file)
    if not os.path.isfile(envelope):
        return Authenticity.MISSING
    try:
        sealed = jsonio.read_bytes(envelope)
    except InputError:
        return Authenticity.DAMAGED
    return sign.authenticate(document.data, document.content, sealed, key)


def _latest(folder: Path, skip_damaged: bool) -> tuple[Path, Document]:
    for name in catalog.newest_first(folder):
        try:
            document = catalog.read(folder, name)
        except InputError as error:
            if catalog.is_own_name(name) and not skip_damaged:
                raise InputError(f"the latest receipt is damaged: {error}") from None
            warn(f"skipped a damaged file: {error}")
            continue
        if skip_damaged and verify.examine(document).receipt is None:
            warn(f"skipped a damaged file: {folder / name} does not meet the schema")
            continue
        return folder / name, document
    raise InputError(f"there is no receipt in {folder} yet; try `genesis-probe rehearse`")
