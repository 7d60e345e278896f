"""The outer half of `pytest --genesis-probe`: it starts the same pytest again, inside a run.

It runs in the user's pytest, where `probe` may be the project's, so it imports nothing of ours.
"""

import json
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

#: Variables that steer pytest, Python or a common plugin. `--env` passes others.
_PASSED = ("PYTEST_", "PYTHON", "COVERAGE_", "HYPOTHESIS_PROFILE", "DJANGO_SETTINGS_MODULE")
_DISPLAY = ("COLUMNS", "LINES", "FORCE_COLOR", "PY_COLORS", "COLORTERM")
_MOVED = ("PYTEST_DEBUG_TEMPROOT", "PYTHONPYCACHEPREFIX", "PYTHONUSERBASE", "PYTEST_CURRENT_TEST")
#: Options of pytest and of common plugins that name a file to write, by their destination.
_OUTPUTS = {
    "xmlpath": "--junitxml=",
    "log_file": "--log-file=",
    "debug": "--debug=",
    "htmlpath": "--html=",
    "report_log": "--report-log=",
    "allure_report_dir": "--alluredir=",
}
#: Our packages are found in the first argument. It leaves the path again, since an old package
#: beside them may have the name of a standard module.
_START = (
    "import sys; sys.path.insert(0, sys.argv[1]); import children, probe, receipts; "
    "del sys.path[0]; from probe.cli.for_pytest import main; sys.exit(main(*sys.argv[2:]))"
)


def run(config: pytest.Config, home: Path) -> int:
    """`home` holds our packages. Returns the exit status."""
    given = config.known_args_namespace
    names = [n for n in os.environ if n.startswith((*_PASSED, *_DISPLAY)) and n not in _MOVED]
    try:
        flags = [word for text in given.genesis_probe_flags for word in shlex.split(text)]
    except ValueError as error:
        raise pytest.UsageError(f"--genesis-probe-flags: {error}") from None
    has_cache = config.pluginmanager.has_plugin("cacheprovider")
    request = {
        "flags": [*config.getini("genesis_probe_flags"), *flags],
        "variables": names,
        "outputs": {_real(path): option for path, option in _outputs(config) if _is_stored(path)},
        "appended": [_real(path) for path, option in _outputs(config) if _appends(config, option)],
        "junit": _real(given.xmlpath) if getattr(given, "xmlpath", None) else None,
        "cache": _real(config.getini("cache_dir"), config.rootpath) if has_cache else None,
        "has_basetemp": bool(given.basetemp),
    }
    words = [str(home), json.dumps(request), *_command([*map(str, config.invocation_params.args)])]
    runner = subprocess.Popen([sys.executable, "-P", "-c", _START, *words])
    signal.signal(signal.SIGTERM, lambda *_: runner.terminate())
    while True:
        try:
            return status if (status := runner.wait()) >= 0 else 128 - status
        except KeyboardInterrupt:
            runner.send_signal(signal.SIGINT)


def _command(arguments: list[str]) -> list[str]:
    """As it was typed, since `python -m pytest` and `pytest` give different import paths."""
    typed = Path(sys.argv[0])
    is_pytest = typed.name in ("pytest", "py.test") or typed.parent.name == "pytest"
    if is_pytest and sys.argv[1:] == arguments:
        return [sys.executable, *sys.orig_argv[1:]]
    return [sys.executable, "-m", "pytest", *arguments]


def _outputs(config: pytest.Config) -> Iterator[tuple[str, str]]:
    given = vars(config.known_args_namespace)
    for destination, option in _OUTPUTS.items():
        if path := given.get(destination):
            yield path, option
    if not given.get("log_file") and "log_file" in given and (path := config.getini("log_file")):
        yield path, _OUTPUTS["log_file"]
    if given.get("cov_source"):
        import coverage  # type: ignore[import-not-found, unused-ignore]

        named = given.get("cov_config")
        settings = coverage.Coverage(config_file=named if named != ".coveragerc" else True).config
        yield settings.data_file, "COVERAGE_FILE"
        defaults = {kind: getattr(settings, f"{kind}_output") for kind in ("xml", "json", "lcov")}
        defaults["html"] = settings.html_dir
        for kind, path in (given.get("cov_report") or {}).items():
            if kind in defaults or (path and kind.startswith("markdown")):
                yield path or defaults[kind], f"--cov-report={kind}:"


def _appends(config: pytest.Config, option: str) -> bool:
    given = vars(config.known_args_namespace)
    if option == _OUTPUTS["log_file"] and "log_file_mode" in given:  # pytest 7 has no such option.
        return bool((given["log_file_mode"] or config.getini("log_file_mode")) == "a")
    return option == "COVERAGE_FILE" and bool(given.get("cov_append"))


def _is_stored(path: str) -> bool:
    """A stream or a device, such as /dev/stdout or /dev/null, must never be replaced by a file."""
    real = _real(path)
    is_special = os.path.exists(real) and not (os.path.isfile(real) or os.path.isdir(real))
    return not (is_special or path.startswith(("/dev/std", "/dev/fd/", "/proc/")))


def _real(path: str, start: Path | str = "") -> str:
    return os.path.realpath(os.path.join(start, os.path.expanduser(os.path.expandvars(path))))
