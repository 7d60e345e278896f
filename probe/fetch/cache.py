"""Fetches what a launch asks for into the user's cache, and finds it there again."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from probe.fetch import npm, pypi, store
from probe.fetch.launch import Launch, shown
from probe.fetch.model import Fetched, FetchFailed, Installer, Job, Package
from receipts.errors import InputError

__all__ = ["FetchFailed", "Fetched", "Package", "fetch", "find"]


def find(launch: Launch) -> Fetched | None:
    """The newest fetch of a launch, if it is unchanged. This starts no program."""
    try:
        if own := _in_project(launch):
            return own
        installer = _installer(launch)
        found = store.newest(store.shelf_for(installer.identity))
        return installer.fetched(found[0], found[1].packages) if found else None
    except (FetchFailed, InputError, OSError, ValueError):
        return None  # `fetch` names the cause


def fetch(launch: Launch, allow_scripts: bool, say: Callable[[str], None]) -> Fetched:
    """Install a launch, unless the cache has it. Only `allow_scripts` lets its code run."""
    try:
        return _fetch(launch, allow_scripts, lambda text: say(f"{launch.label}: {text}"))
    except FetchFailed as error:
        raise FetchFailed(f"cannot fetch {launch.label}: {error}") from None
    except (InputError, OSError, ValueError) as error:
        raise FetchFailed(f"cannot fetch {launch.label}: {shown(str(error))}") from None


def _in_project(launch: Launch) -> Fetched | None:
    return npm.in_project(launch) if launch.launcher == "npx" else pypi.in_project(launch)


def _installer(launch: Launch) -> Installer:
    return npm.Npm(launch) if launch.launcher == "npx" else pypi.PyPI(launch)


def _fetch(launch: Launch, allow_scripts: bool, say: Callable[[str], None]) -> Fetched:
    if own := _in_project(launch):
        say("using the project's own copy")
        return own
    installer = _installer(launch)
    if installer.unsafe and not allow_scripts:
        raise FetchFailed(
            f"`{shown(installer.unsafe[0])}` is not from a registry, so fetching would run its "
            "code unconfined; if you trust it, add --allow-scripts"
        )
    shelf = store.shelf_for(installer.identity)
    store.sweep(shelf.parent)
    found = _reusable(shelf, allow_scripts) if installer.exact else None
    if found:
        say("already fetched")
    else:
        with store.locked(shelf, lambda: say("waiting for another fetch of it")) as lock:
            job = Job(store.next_folder(shelf), shelf / "scratch", allow_scripts, say, lock)
            found = _install(installer, job)
    return installer.fetched(found[0], found[1].packages)


def _reusable(shelf: Path, allow_scripts: bool) -> tuple[Path, store.Record] | None:
    """The newest install, unless it lacks the scripts that are now wanted."""
    found = store.newest(shelf)
    return found if found and (found[1].with_scripts or not allow_scripts) else None


def _install(installer: Installer, job: Job) -> tuple[Path, store.Record]:
    found = _reusable(job.folder.parent, job.allow_scripts)
    if found and installer.exact:
        job.say("already fetched")
        return found
    job.folder.mkdir()
    job.scratch.mkdir()
    resolution = hashlib.sha256(installer.resolve(job).encode()).hexdigest()
    if found and found[1].resolution == resolution:
        job.say("unchanged since the last fetch")
        return found
    packages = installer.finish(job)
    record = store.Record(resolution, job.allow_scripts, packages, store.fingerprint(job.folder))
    store.publish(job.folder, record)
    job.say(f"fetched {', '.join(f'{p.name} {p.version}' for p in packages)}".strip())
    return job.folder, record
