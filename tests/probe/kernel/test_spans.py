import resource
import subprocess

import pytest

from probe.kernel import spans


@pytest.mark.parametrize(
    ("limit", "span"),
    [(spans.FIRST + 7, spans.FIRST + 7), (spans.FIRST - 1, 0), (resource.RLIM_INFINITY, 0)],
)
def test_only_a_limit_that_no_memory_reaches_is_a_span(limit, span):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        resource.prlimit(process.pid, resource.RLIMIT_RSS, (limit, resource.RLIM_INFINITY))
        assert spans.of(process.pid) == span
    assert spans.of(process.pid) == 0
