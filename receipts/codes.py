"""Defines a receipt's phases, and its failure codes with their fixed wording."""

from enum import StrEnum


class Phase(StrEnum):
    """The phases of a run, in order."""

    BOOTSTRAP = "bootstrap"
    ISOLATION_SETUP = "isolation-setup"
    ATTESTATION = "attestation"
    CHILD_READINESS = "child-readiness"
    JOURNEY = "journey"
    ORACLE = "oracle"
    REVIEW = "review"
    TERMINATION = "termination"
    ERASURE = "erasure"
    UNCLASSIFIED = "unclassified"


class Code(StrEnum):
    """What went wrong in a run. Stored receipts hold `message`, so it never changes."""

    message: str
    next_step: str

    def __new__(cls, value: str, message: str = "", next_step: str = "") -> "Code":
        member = str.__new__(cls, value)
        member._value_ = value
        member.message = message
        member.next_step = next_step
        return member

    ATTESTATION_MISSING = (
        "ATTESTATION_MISSING",
        "A child did not attest its sinks.",
        "Call the attest helper at start-up, or remove `sinks` from that child.",
    )
    ATTESTATION_DUPLICATE = (
        "ATTESTATION_DUPLICATE",
        "A child attested a role twice, or attested again.",
        "Attest once, from one process, with each role once.",
    )
    ATTESTATION_MALFORMED = (
        "ATTESTATION_MALFORMED",
        "A child sent a message that the attestation wire does not accept.",
        "Use the attest helper, or follow the wire format in the guide.",
    )
    SINK_ROLES_MISMATCH = (
        "SINK_ROLES_MISMATCH",
        "A child attested other roles than the plan lists.",
        "Make the child's roles and its `sinks` in the plan agree.",
    )
    SINK_DEFAULT_ROOT = (
        "SINK_DEFAULT_ROOT",
        "A sink resolves under a protected path.",
        "The child fell back to its default; set its sink to a path under {root}.",
    )
    SINK_OUTSIDE_ROOT = (
        "SINK_OUTSIDE_ROOT",
        "A sink resolves outside the root.",
        "Point the sink under {root}, with no link that leads out.",
    )
    OUTSIDE_WRITE = (
        "OUTSIDE_WRITE",
        "A child tried to change something outside the root.",
        "Point the program into the root, or allow the path with a reason.",
    )
    FORBIDDEN_CHANGE = (
        "FORBIDDEN_CHANGE",
        "A child changed a path that the plan forbids.",
        "Point the program elsewhere, or allow the path with `change`.",
    )
    PROTECTED_READ = (
        "PROTECTED_READ",
        "A child tried to read a protected path.",
        "Give the program its own copy as a fixture, and point it there.",
    )
    NETWORK_BEFORE_GATE = (
        "NETWORK_BEFORE_GATE",
        "A child tried to use the network before the gate opened.",
        "Listen and connect only after the release message.",
    )
    NETWORK_DENIED = (
        "NETWORK_DENIED",
        "A child tried to use an address that is not part of this run.",
        "Start that service or declare that host in the plan, or allow it with `connect` or "
        "`attempt`.",
    )
    SECRET_LEAK = (
        "SECRET_LEAK",
        "A secret appeared in output, a result or a file.",
        "Stop the program from writing it, or allow that place with `secret_in`.",
    )
    PROCESS_LEFT_BEHIND = (
        "PROCESS_LEFT_BEHIND",
        "A process outlived the child that started it.",
        "Run the program in the foreground, or allow it with `linger`.",
    )
    CHILD_FAILED = (
        "CHILD_FAILED",
        "A child could not start, failed, or left damaged state.",
        "Read the child's log in the private report.",
    )
    CHILD_NOT_READY = (
        "CHILD_NOT_READY",
        "A child did not become ready.",
        "Check its `ready` condition and its log, or raise --timeout.",
    )
    STEP_FAILED = (
        "STEP_FAILED",
        "A step did not give its expected result.",
        "Read the step's result in the private report.",
    )
    EXPECTED_FILE_MISSING = (
        "EXPECTED_FILE_MISSING",
        "A file that the plan expects is not in the root.",
        "Check that the steps make the program write it, and write it there.",
    )
    LOCK_DRIFT = (
        "LOCK_DRIFT",
        "A child or step differs from the lock.",
        "Read the differences in the private report. If they are intended, add --update.",
    )
    TOOL_PROFILE_MISMATCH = (
        "TOOL_PROFILE_MISMATCH",
        "The server's tools differ from the expected list.",
        "Compare the two lists in the private report.",
    )
    TOPOLOGY_MISMATCH = (
        "TOPOLOGY_MISMATCH",
        "The server did not show exactly one worker of the expected app.",
        "Make sure that one app, and no other, connects to the bridge.",
    )
    ORACLE_MISMATCH = (
        "ORACLE_MISMATCH",
        "The answer differs from the committed oracle.",
        "Read the first differences, then start a new run.",
    )
    REVIEW_FAILED = (
        "REVIEW_FAILED",
        "The answer matches, but its evidence does not hold.",
        "Read the review's verdicts, then start a new run.",
    )
    TOOL_CALL_UNDECIDED = (
        "TOOL_CALL_UNDECIDED",
        "An agent ran a tool call that the tool gate did not allow.",
        "Find out why the hook did not answer; treat the turn as ungated.",
    )
    HERMETIC_GAP = (
        "HERMETIC_GAP",
        "An agent did not run with exactly the declared setup.",
        "See which audit row reads `gap`, and declare or remove its cause.",
    )
    THREAD_CHANGED = (
        "THREAD_CHANGED",
        "An agent's thread id changed between turns.",
        "Check that the agent's version can resume a thread.",
    )
    THREAD_SHARED = (
        "THREAD_SHARED",
        "Two agents used the same thread.",
        "Check that no launcher makes the agent resume another's thread.",
    )
    NONCE_MISSING = (
        "NONCE_MISSING",
        "No record holds the turn's nonce.",
        "Check that the agent keeps its session record in its config home.",
    )
    NONCE_AMBIGUOUS = (
        "NONCE_AMBIGUOUS",
        "Several user turns hold the turn's nonce.",
        "Find what copies or replays the agent's records.",
    )
    TURN_INTERRUPTED = (
        "TURN_INTERRUPTED",
        "An agent's turn did not run to its end.",
        "Read the agent's log in the private report.",
    )
    BUDGET_EXCEEDED = (
        "BUDGET_EXCEEDED",
        "The run needed more requests or tokens than a provider's budget.",
        "Raise the provider's `budget`, or narrow the task.",
    )
    ARTIFACT_UNCHANGED = (
        "ARTIFACT_UNCHANGED",
        "The producer answered a blocking review without changing the artifact.",
        "Make the revision prompt ask for a change to the artifact.",
    )
    ARTIFACT_ALTERED = (
        "ARTIFACT_ALTERED",
        "An artifact changed while it was under review.",
        "Allow the reviewer only tools that read.",
    )
    RELAY_EXHAUSTED = (
        "RELAY_EXHAUSTED",
        "The reviewer still blocked after the last allowed round.",
        "Raise the number of rounds, or narrow the task.",
    )
    OPERATOR_ABORTED = (
        "OPERATOR_ABORTED",
        "The operator aborted the run.",
        "Start a new run when you are ready.",
    )
    EVIDENCE_UNAVAILABLE = (
        "EVIDENCE_UNAVAILABLE",
        "The evidence that this run needs is not available.",
        "Run `genesis-probe doctor`, and install or allow what is missing.",
    )
    PROBE_INTERRUPTED = (
        "PROBE_INTERRUPTED",
        "The run was interrupted.",
        "Run it again.",
    )
    SESSION_LIMIT_EXCEEDED = (
        "SESSION_LIMIT_EXCEEDED",
        "The run reached its time limit.",
        "Shorten the run; the limit is two hours.",
    )
    CHILD_TERMINATION_UNVERIFIED = (
        "CHILD_TERMINATION_UNVERIFIED",
        "A process or listener of this run could not be shown to have ended.",
        "End it by hand, then run `genesis-probe gc` to erase the root.",
    )
    CLEANUP_FAILED = (
        "CLEANUP_FAILED",
        "The root could not be erased, or the run's records could not be written.",
        "Check free space and permissions, then run `genesis-probe gc`.",
    )
    UNEXPECTED_FAILURE = (
        "UNEXPECTED_FAILURE",
        "The probe failed unexpectedly.",
        "This is a bug in genesis-probe; report it with the receipt.",
    )
    SECRET_IN_ARGUMENTS = (
        "SECRET_IN_ARGUMENTS",
        "A secret was in a command line, which every user of the machine can read.",
        "Pass it in a variable or on stdin, or allow it with `secret_argument`.",
    )
    SECRET_IN_TRANSIENT_FILE = (
        "SECRET_IN_TRANSIENT_FILE",
        "A secret was in a file that was later removed, truncated or replaced.",
        "Stop the program from writing it, or allow that file with `secret_in`.",
    )
    SECRET_SCAN_INCOMPLETE = (
        "SECRET_SCAN_INCOMPLETE",
        "A file or command line could not be searched for secrets to its end.",
        "Make the file smaller or unpack it, or allow it with `secret_in`.",
    )
    PROTECTED_IN_OWN_HOME = (
        "PROTECTED_IN_OWN_HOME",
        "A child reached for a protected path under its disposable home.",
        "With your real home it would have used that path; point it elsewhere, or give it a "
        "fixture there.",
    )
    OUTSIDE_ATTEMPT = (
        "OUTSIDE_ATTEMPT",
        "A child tried to create something in an outside folder that does not exist here.",
        "It would write there on a machine that has the folder; point it into the root, or "
        "allow the path with `attempt`.",
    )
    OUTSIDE_SIGNAL = (
        "OUTSIDE_SIGNAL",
        "A child tried to signal a process that is not part of this run.",
        "Look for a stale pid file or a `pkill`, or allow the attempt with `signal`.",
    )
    IPC_LEFT_BEHIND = (
        "IPC_LEFT_BEHIND",
        "A child left shared memory, a semaphore set or a message queue, which was removed.",
        "Make the program remove it, or allow it with `linger`.",
    )
    OUTLIVED_INPUT = (
        "OUTLIVED_INPUT",
        "A stdio server kept running after its input was closed.",
        "Make it exit at the end of its input, or allow it with `linger`.",
    )
    SECRET_SENT = (
        "SECRET_SENT",
        "A child tried to send a secret to a host that may not have it.",
        "Stop the program from sending it, or list it in that host's `secrets`.",
    )
    SECRET_IN_LOOKUP = (
        "SECRET_IN_LOOKUP",
        "A secret was in a host name whose look-up the plan excuses.",
        "Stop the program from looking it up, or list it in that host's `secrets`.",
    )
    TRAFFIC_UNREAD = (
        "TRAFFIC_UNREAD",
        "What a child sent to a host could not be read, so it was not checked and went nowhere.",
        "Make the program trust the run's certificate and speak HTTP/1.1, or allow the host with "
        "`attempt` or `connect`.",
    )


ATTESTATION_FAULTS = frozenset(
    {
        Code.ATTESTATION_MISSING,
        Code.ATTESTATION_DUPLICATE,
        Code.ATTESTATION_MALFORMED,
        Code.SINK_ROLES_MISMATCH,
        Code.SINK_DEFAULT_ROOT,
        Code.SINK_OUTSIDE_ROOT,
    }
)
#: These go into a receipt's `warnings`, and are findings only in a strict run.
WARNINGS = frozenset(
    {
        Code.SECRET_IN_ARGUMENTS,
        Code.SECRET_IN_TRANSIENT_FILE,
        Code.SECRET_SCAN_INCOMPLETE,
        Code.PROTECTED_IN_OWN_HOME,
        Code.OUTSIDE_ATTEMPT,
        Code.OUTSIDE_SIGNAL,
        Code.IPC_LEFT_BEHIND,
        Code.OUTLIVED_INPUT,
        Code.SECRET_IN_LOOKUP,
        Code.TRAFFIC_UNREAD,
    }
)
#: Any of these makes `diagnosticPathsIsolated` false.
ISOLATION_FAULTS = ATTESTATION_FAULTS | {Code.OUTSIDE_WRITE}
