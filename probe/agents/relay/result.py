"""Writes a relay's bundle and texts into the root, and checks at the end that they were kept."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from probe.agents import tree
from probe.agents.relay import bundle
from probe.agents.threads import Refused
from probe.agents.tree import File, Tree
from probe.runtime.faults import Fault, Halt, failed
from probe.runtime.run import Run
from receipts.agents import RelayRecord
from receipts.codes import Code

FOLDER, BUNDLE = "relay", "relay.bundle"
BUNDLE_PATH = f"{FOLDER}/{BUNDLE}"


class Result:
    def __init__(self, run: Run, record: RelayRecord) -> None:
        self._run, self._record = run, record
        self.bundle = b""
        #: The digest of each file once it is written, by path in the root.
        self._written: dict[str, str] = {}

    def write(self, commits: Sequence[bundle.Commit], texts: Tree) -> None:
        root = Path(self._run.root)
        try:
            self.bundle = bundle.build(root / f"{FOLDER}-git", commits)
            (root / FOLDER).mkdir(0o700)  # Never one that a child made, which could be a link.
            tree.write(root / FOLDER, files := texts | {BUNDLE: File(self.bundle)})
        except (Refused, OSError) as error:
            self._record.bundle_verified = False
            why = (
                error.detail
                if isinstance(error, Refused)
                else f"{error.filename}: {error.strerror}"
            )
            raise Halt(failed(None, f"the relay's result could not be kept: {why}")) from None
        for name, file in files.items():
            self._written[f"{FOLDER}/{name}"] = hashlib.sha256(file.data).hexdigest()
        self._run.plan.keep += (f"{{root}}/{path}" for path in self._written)
        self._record.bundle_sha256 = self._written[BUNDLE_PATH]

    def check_kept(self) -> None:
        """Mark the bundle as verified if it was kept, and nothing that was kept had changed.

        Only the end of the run can say so: a later step could change the result, and after a
        signal it is erased with the root.
        """
        if not self._written:
            return
        kept = {file.path: file.sha256 for file in self._run.receipt.kept}
        altered = [path for path, sha in self._written.items() if kept.get(path, sha) != sha]
        self._record.bundle_verified = BUNDLE_PATH in kept and not altered
        for path in altered:
            detail = f"{path} changed after the relay wrote it"
            self._run.findings.report(Fault(Code.ARTIFACT_ALTERED, detail=detail))
