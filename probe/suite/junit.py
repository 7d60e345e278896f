"""Adds to a JUnit file what was found after pytest had written it."""

from contextlib import suppress
from xml.etree import ElementTree

from receipts.escaping import plain


def with_errors(data: bytes, errors: dict[str, str]) -> bytes:
    """`errors` has a text for each test's id. A file that is not pytest's stays as it is."""
    if errors:
        with suppress(ElementTree.ParseError, StopIteration, ValueError):
            top = ElementTree.fromstring(data)
            for test, text in errors.items():
                _add(next(top.iter("testsuite")), plain(test), text)
            return bytes(ElementTree.tostring(top, "utf-8", xml_declaration=True))
    return data


def _add(suite: ElementTree.Element, test: str, text: str) -> None:
    address, bracket, parameters = test.partition("[")
    file, *inner = address.split("::")
    *holders, name = file.removesuffix(".py").replace("/", "."), *inner
    names = {"classname": ".".join(holders), "name": name + bracket + parameters}
    case = next((c for c in suite.iter("testcase") if names.items() <= c.attrib.items()), None)
    if case is None:
        case = ElementTree.SubElement(suite, "testcase", names)
        _count(suite, "tests")
    ElementTree.SubElement(case, "error", message=text.partition("\n")[0]).text = text
    _count(suite, "errors")


def _count(suite: ElementTree.Element, what: str) -> None:
    suite.set(what, str(int(suite.get(what, 0)) + 1))
