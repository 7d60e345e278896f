"""Says whether a version is in a range, as npm and Python write ranges."""

import operator
import re

_Version = tuple[int, ...]
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def npm_allows(wanted: str, version: str) -> bool:
    """False for a tag such as `latest`. A pre-release only matches itself."""
    if wanted in ("", version):
        return True
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        return False
    wanted = re.sub(r"(\S+) - (\S+)", r">=\1 <=\2", wanted)
    options = re.sub(r"(?<=[<>=~^])\s+", "", wanted).split("||")
    have = _numbers(version)
    return any(all(_npm_bound(bound, have) for bound in option.split()) for option in options)


def python_allows(wanted: str, have: _Version) -> bool:
    """`wanted` is a version such as `3.12`, or bounds such as `>=3.10,<4`."""
    return all(_python_bound(bound.strip(), have) for bound in wanted.split(",") if bound.strip())


def _numbers(text: str) -> _Version:
    return tuple(map(int, re.findall(r"\d{1,20}", text)))


def _npm_bound(bound: str, have: _Version) -> bool:
    match = re.fullmatch(r"([<>]?=?|[~^])v?(\d+(?:\.\d+){0,2}|[xX*])(?:\.[xX*]){0,2}", bound)
    if not match:
        return False
    sign, want = match[1], _numbers(match[2])
    if sign in _ORDER:
        return bool(_ORDER[sign](have[: len(want)], want))
    first_nonzero = next((place for place, number in enumerate(want) if number), 2)
    fixed = want[: {"^": first_nonzero + 1, "~": 2}.get(sign, 3)]
    return have >= want and have[: len(fixed)] == fixed


def _python_bound(bound: str, have: _Version) -> bool:
    match = re.fullmatch(r"([<>]=?|[=!~]=|)\s*(\d+(?:\.\d+){0,2})(?:\.\*)?", bound)
    if not match:
        return False
    sign, want = match[1], _numbers(match[2])
    if sign in _ORDER:
        return bool(_ORDER[sign](have, (*want, 0, 0)[:3]))
    if sign == "~=":
        return have >= want and have[: len(want) - 1] == want[:-1]
    return (have[: len(want)] == want) != (sign == "!=")
