import pytest

from probe.egress.routes import Routes
from probe.plan.load import parse
from tests.support.plans import allow


@pytest.mark.parametrize("kind", ["connect", "attempt"])
@pytest.mark.parametrize(
    ("value", "has_names"), [("api.test:443", True), ("127.0.0.1:443", False), ("/a.sock", False)]
)
def test_an_allowance_for_a_name_is_enough_for_look_ups_to_be_answered(kind, value, has_names):
    routes = Routes.of(parse('version = 1\nname = "t"\n' + allow(**{kind: value})), str)
    assert routes.has_names is has_names and not routes.answers_all
