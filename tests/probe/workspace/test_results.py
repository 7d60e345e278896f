"""What comes out of a workspace: a patch, and kept files."""

import hashlib
import shutil

import pytest

from tests.probe.workspace.space import counts, put, sh, tree
from tests.support.world import eventually

pytestmark = pytest.mark.confined

SECRET = "made-up-token-5e1f0c9b"
FILES = {
    **dict.fromkeys(["text", "mode", "to-folder", "to-link", "d/e/f", "again/f", "moved/f"], "1\n"),
    "to-file/f": "1\n",
    "again/old": "",
    "binary": b"\0\1",
    "link": "-> text",
    "ü \n": "",
    "crlf": b"a\r\n",
    ".gitattributes": "crlf text\n",
    "same": "1\n",
    "dir-link/f": "1\n",
}
CHANGES = r"""
    echo 2 >> text; chmod +x mode; printf '\0\2' > binary; printf 'a\r\nb\r\n' > crlf
    ln -sf mode link; rm -r d to-folder to-file again dir-link ü*; echo 1 > same
    mkdir to-folder again; echo 1 > again/f; touch to-folder/f to-file "$(printf 'x\377')"
    ln -sf text to-link; mv moved there; ln -s there dir-link
"""


def patched(space, script, *flags, **options):
    file = space.out / "changes.patch"
    file.write_text("older")
    return space.sh(script, "--patch", file, *flags, **options), file


def test_the_patch_gives_what_a_bare_run_would(every_space):
    space = every_space
    put(space.project, FILES)
    outcome, file = patched(space, CHANGES)
    assert (outcome.status, counts(outcome)) == (0, (5, 6, 7)), outcome
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    assert outcome.receipt["workspace"]["patchSha256"] == digest
    shutil.copytree(space.project, bare := space.outside / "bare", symlinks=True)
    assert space.spawn(["sh", "-ec", CHANGES], cwd=bare).wait() == 0
    space.git("apply", file)
    assert tree(space.project) == tree(bare)


def test_the_patch_leaves_out_what_git_ignores(space):
    space.commit({".gitignore": "*.log\nbuild/\n", "tracked.log": "", "sub/a": ""})
    put(space.path, {"project/.git/info/exclude": "local\n", "home/.config/git/ignore": "global\n"})
    script = """
        cd ..; mkdir build cache; echo '*' > cache/.gitignore; git add -A
        for name in a.log build/a cache/a local global tracked.log sub/new; do echo 1 > $name; done
    """
    outcome, file = patched(space, script, cwd=space.project / "sub")
    assert outcome.status == 0, outcome
    space.git("apply", file)
    assert space.git("status", "--porcelain", "--ignored") == " M tracked.log\n?? sub/new\n"


def test_no_change_gives_an_empty_patch(space):
    outcome, file = patched(space, "true")
    assert (outcome.status, file.read_bytes()) == (0, b""), outcome


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("printf '\\0%s' $T > new", "SECRET_LEAK"),
        ("rm held", "SECRET_LEAK"),
        ("ln -s $T link", "SECRET_LEAK"),
        ("echo KLUv/QRYGQAAaGkKND1Qkg== | base64 -d > zstd", "EXPECTED_FILE_MISSING"),
        ("truncate -s 257M large", "CLEANUP_FAILED"),
        ("touch closed; chmod 0 closed", "CLEANUP_FAILED"),
        ("mkdir .GIT; touch .GIT/a", "CLEANUP_FAILED"),
    ],
)
def test_a_patch_that_cannot_be_made_or_cleared_fails_the_run(copy, script, code):
    put(copy.project, {"held": f"\0{SECRET}"})
    flags = ["--secret", "T", "--allow", "secret_in=./*", "--allow", "secret_argument=command"]
    outcome, file = patched(copy, script, *flags, env={"T": SECRET})
    assert (outcome.codes, file.exists()) == ({code}, False), outcome
    assert "No --patch was written" in outcome.stderr


def test_a_patch_does_not_undo_an_edit_made_meanwhile(space):
    put(space.project, {"a": "1\n"})
    script = "echo 2 > a; cd $PROBE_ROOT; touch up; until test -e go; do sleep 0.02; done"
    file = space.out / "patch"
    runner = space.start("run", *space.flags, "--patch", file, "--", "sh", "-c", script)
    (up,) = eventually(lambda: list(space.tmp.glob("gp-*/up")))
    put(space.project, {"a": "edited\n"})
    up.with_name("go").touch()
    outcome = space.finish(runner)
    assert (outcome.codes, file.exists()) == ({"CLEANUP_FAILED"}, False), outcome


def verify(space):
    return space.cli("receipts", "verify", space.receipt_file, "--evidence", space.out / "kept")


def test_folders_and_globs_are_kept_though_the_command_fails(space):
    put(space.project, {"cov/stale": "", "junit.xml": "same\n"})
    script = """
        mkdir -p cov/client a/b; echo 1 > cov/client/alice; echo 2 > cov/bob; ln -s bob cov/l
        echo same > junit.xml; echo 3 > a/b/x.lcov; echo 4 > y.lcov; echo 5 > ~/log; : > no; exit 1
    """
    globs = ["cov", space.project / "junit.xml", "**/*.lcov", space.home / "log"]
    flags = [word for glob in globs for word in ("--keep", glob)]
    outcome = space.sh(script, *flags, "--evidence", kept := space.out / "kept")
    assert outcome.codes == {"STEP_FAILED"}, outcome
    assert {path: text for path, (_, text) in tree(kept).items() if text} == {
        "cov/client/alice": b"1\n",
        "cov/bob": b"2\n",
        "junit.xml": b"same\n",
        "a/b/x.lcov": b"3\n",
        "y.lcov": b"4\n",
        "home/log": b"5\n",
    }
    assert {"junit.xml", "home/log"} < {file["path"] for file in outcome.receipt["kept"]}
    public = space.receipt_file.read_text()
    assert [name for name in ("client", "alice", "bob", "lcov") if name in public] == []
    assert verify(space).status == 0
    (kept / "cov/bob").write_text("3\n")
    assert verify(space).status == 1


def test_a_file_that_the_run_did_not_write_or_that_leaks_is_not_kept(space):
    put(space.project, {"stale.xml": "old"})
    flags = ["--keep", "stale.xml", "--keep", "out", "--evidence", space.out / "kept"]
    outcome = space.sh("mkdir out; echo $T > out/a", *flags, "--secret", "T", env={"T": SECRET})
    assert outcome.codes == {"EXPECTED_FILE_MISSING", "SECRET_LEAK"}, outcome
    assert (outcome.receipt["kept"], tree(space.out / "kept")) == ([], {})


def test_a_plan_keeps_from_its_own_folder_and_from_the_root(copy):
    copy.commit({"ci/a": ""})
    text = 'version = 1\nname = "t"\nkeep = ["r.xml", "../top", "work/*"]\n'
    plan = copy.write("ci/plan.toml", text + sh("touch r.xml ../top $PROBE_ROOT/work/w"))
    outcome = copy.work(plan, "--evidence", copy.out / "kept")
    assert outcome.status == 0, outcome
    assert set(tree(copy.out / "kept")) == {"ci", "ci/r.xml", "top", "work", "work/w"}


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        ("mkdir work; touch work/a $PROBE_ROOT/work/a", "Two `keep` files have one path"),
        ("mkdir work; cd work; seq 5001 | xargs touch", "at most 5,000 files"),
    ],
)
def test_files_that_cannot_all_be_kept_fail_the_run(copy, script, advice):
    outcome = copy.sh(f"touch $PROBE_ROOT/work/z; {script}", "--keep", "./work", "--keep", "work")
    assert (outcome.codes, advice in outcome.stderr) == ({"EXPECTED_FILE_MISSING"}, True), outcome
