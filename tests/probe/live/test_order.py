import random

import pytest

from probe.control.codes import code_for
from probe.live.order import OutOfOrder, Stage, State

RUN = "1" * 32
STARTING = State(RUN)
COMMITTED = STARTING.commit()
FROZEN = COMMITTED.freeze("deliverable")
REVEALED = FROZEN.reveal(FROZEN.code, "review", True)
CLOSED = REVEALED.cleanup(REVEALED.code)
ABORTED = REVEALED.abort()
STATES = [STARTING, COMMITTED, FROZEN, REVEALED, CLOSED, ABORTED]
STEPS = {
    "commit": (lambda state: state.commit(), [STARTING]),
    "freeze": (lambda state: state.freeze("other"), [COMMITTED]),
    "reveal": (lambda state: state.reveal(state.code or "", "review", True), [FROZEN]),
    "clean up": (lambda state: state.cleanup(state.code or ""), [REVEALED]),
    "abort": (lambda state: state.abort(), [STARTING, COMMITTED, FROZEN, REVEALED]),
}


def test_the_way_to_a_proof():
    assert [state.stage for state in STATES] == list(Stage)
    assert [state.proven for state in STATES] == [False, False, False, False, True, False]
    assert [state.review_passed for state in STATES[:4]] == [False, False, False, True]
    codes = [code_for(RUN, "reveal", "deliverable"), code_for(RUN, "cleanup", "review")]
    assert [state.code for state in STATES] == [None, None, *codes, None, None]


def test_a_failed_review_can_be_cleaned_up_but_proves_nothing():
    revealed = FROZEN.reveal(FROZEN.code, "review", False)
    closed = revealed.cleanup(revealed.code)
    assert (closed.stage, closed.proven) == (Stage.CLOSED, False)


@pytest.mark.parametrize("state", STATES, ids=list(Stage))
@pytest.mark.parametrize("name", STEPS)
def test_each_step_is_allowed_only_in_its_stage(name, state):
    step, allowed = STEPS[name]
    if state in allowed:
        assert step(state).stage != state.stage
    else:
        with pytest.raises(OutOfOrder, match=f"cannot {name}: ."):
            step(state)


def test_a_wrong_or_stale_code_is_refused():
    elsewhere = State("2" * 32).commit().freeze("deliverable").code
    for typed in ("", FROZEN.code[:7], elsewhere, COMMITTED.freeze("other").code, REVEALED.code):
        with pytest.raises(OutOfOrder, match="not the code of this run's frozen deliverable"):
            FROZEN.reveal(typed, "review", True)
    for typed in ("", FROZEN.code, FROZEN.reveal(FROZEN.code, "other", True).code):
        with pytest.raises(OutOfOrder, match="not the code of this run's review"):
            REVEALED.cleanup(typed)
    with pytest.raises(OutOfOrder, match="not the code"):
        State(RUN, Stage.FROZEN).reveal("", "review", True)


def test_no_sequence_reveals_before_a_freeze_or_proves_without_a_passed_review():
    chance, proofs = random.Random(4), 0
    for _ in range(2000):
        state, done, seen, passed = STARTING, [], [""], False
        for _ in range(40):
            typed, digest = chance.choice(seen), str(chance.randrange(3))
            verdict = chance.random() < 0.5
            arguments = {
                "commit": (),
                "freeze": (digest,),
                "reveal": (typed, digest, verdict),
                "cleanup": (typed,),
                "abort": (),
            }
            [name] = chance.choices(list(arguments), [8, 8, 8, 8, 1])
            due = state.code
            try:
                state = getattr(state, name)(*arguments[name])
            except OutOfOrder:
                continue
            assert name not in ("reveal", "cleanup") or typed == due
            done.append(name)
            seen.append(state.code or "")
            passed = verdict if name == "reveal" else passed
            steps = done[:-1] if name == "abort" else done
            assert steps == ["commit", "freeze", "reveal", "cleanup"][: len(steps)]
            assert state.proven == (name == "cleanup" and passed)
        proofs += state.proven
    assert proofs > 100, "the walk must reach the states that it speaks of"
