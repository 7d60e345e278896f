"""What each machine has to pass, in full and in the quick part that CI runs."""

from typing import NamedTuple


class Command(NamedTuple):
    """A verb of `genesis-probe`, which must exit with 0."""

    words: tuple[str, ...]


class Tests(NamedTuple):
    """Tests, of which all must pass. Each path or id must name at least one."""

    selected: tuple[str, ...]
    flags: tuple[str, ...] = ()
    #: Otherwise an ordinary user runs them, and root just those that ask for root.
    as_root: bool = False
    #: How the reason begins for which a test may be left out. It is counted as not run.
    excuse: str | None = None


Checks = dict[str, Command | Tests]


def _under(folder: str, *names: str) -> tuple[str, ...]:
    return tuple(f"tests/probe/{folder}/{name}" for name in names)


def _in_guest(*selected: str) -> Tests:
    # For an ordinary user, the cases `world` and `own` only repeat their twins.
    flags = ("-m", "not slow", "-k", "not [world] and not [world- and not -own]")
    return Tests(selected, (*flags, *(f"--deselect={test}" for test in _LEFT_TO_THE_HOST)))


#: These take minutes under emulation, and ask nothing of the kernel that the others do not.
_LEFT_TO_THE_HOST = (
    *_under("kernel", "test_architecture.py"),
    *_under("observe", "test_forbidding.py", "test_noise.py", "test_warnings.py"),
    *_under(
        "observe",
        "test_network.py::test_allowances_open_exactly_what_they_name",
        "test_syscalls.py::test_a_write_allowance_works_and_is_declared",
        "test_syscalls.py::test_attempts_are_charged_exactly_beside_a_busy_neighbour",
        "test_syscalls.py::test_findings_stay_grouped_however_many_paths",
    ),
)
_PATIENTLY = ("--level=confined", "--timeout=300")
_CONTAINER = "tests/project/test_container.py"
_EACH_VERB = (
    "test_run_denies_and_reports_each_escape",
    "test_a_workspace_is_a_copy_and_changes_nothing_real",
    "test_a_host_is_stood_in_for_and_gets_only_its_own_secret",
    "test_audit_names_each_concern",
)
_REHEARSAL = Command(("rehearse", *_PATIENTLY))
_HOST = "tests/probe/egress/test_gateway.py::test_canned_replies"
_BOTH_MODES = _under(
    "workspace",
    "test_containment.py::test_a_write_anywhere_else_is_denied_and_found",
    "test_project.py::test_uncommitted_work_is_there_and_no_change_is_real",
)

GUEST: Checks = {
    "security tests": _in_guest(
        *(f"tests/probe/{folder}" for folder in ("kernel", "observe", "warden")),
        *_under(
            "engine",
            "test_cleanup.py::test_a_stubborn_daemon_is_ended_and_reported_unless_allowed",
            "test_lost_evidence.py",
        ),
    ),
    "conformance": Command(("conformance", "--jobs=1", *_PATIENTLY)),
    "both workspace modes": _in_guest(
        *_BOTH_MODES,
        *_under(
            "workspace",
            "test_listeners.py::test_a_listener_is_bound_to_the_loopback_device",
            "test_project.py::test_a_real_folder_can_be_renamed",
            "test_project.py::test_sockets_and_unnamed_files_work",
            "test_project.py::test_the_kernel_itself_closes_the_neighbours_in_tmp",
        ),
    ),
    "a mocked host": _in_guest(_HOST),
    "the rehearsal": _REHEARSAL,
    "a container": Tests(
        tuple(f"{_CONTAINER}::{test}[root-as-pid-1]" for test in _EACH_VERB), as_root=True
    ),
}
QUICK_GUEST: Checks = {
    "security tests": _in_guest(
        *_under("kernel", "test_interfaces.py"),
        *_under("observe", "test_bindings.py", "test_file_calls.py", "test_truncation.py"),
        *_under(
            "observe", "test_syscalls.py::test_each_call_outside_is_denied_and_charged_to_its_step"
        ),
        *_under("engine", "test_lost_evidence.py::test_a_killed_keeper"),
    ),
    "conformance": Command(("conformance", "--jobs=1", *_PATIENTLY, "write", "read", "wildcard")),
    "both workspace modes": _in_guest(*_BOTH_MODES),
    "a mocked host": _in_guest(_HOST),
    "the rehearsal": _REHEARSAL,
}

_NO_NAMESPACES = "needs Linux's network and mount namespaces"
_WITHIN_DOCKER = Tests((), ("-m", "not slow", "-n", "3"), as_root=True, excuse=_NO_NAMESPACES)
#: These start containers of their own.
AROUND_CONTAINERS: Checks = {"each verb": Tests((_CONTAINER,), ("-n", "3"), as_root=True)}
CONTAINER: Checks = {"the suite": _WITHIN_DOCKER._replace(selected=("tests",))}
QUICK_CONTAINER: Checks = {
    "security tests": _WITHIN_DOCKER._replace(
        selected=("tests/probe/kernel", "tests/probe/observe", "tests/probe/warden")
    )
}

SETS = {
    "guest": GUEST,
    "quick-guest": QUICK_GUEST,
    "around-containers": AROUND_CONTAINERS,
    "container": CONTAINER,
    "quick-container": QUICK_CONTAINER,
}
