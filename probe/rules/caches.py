"""Lists the caches that the probe moves or shares. A change to one is a tool's, not a test's."""

from probe.containment import within

#: Tools that would otherwise keep a cache in the working folder, and their folder in `~/.cache`.
MOVED = {
    "MYPY_CACHE_DIR": "mypy",
    "RUFF_CACHE_DIR": "ruff",
    "HYPOTHESIS_STORAGE_DIRECTORY": "hypothesis",
    "npm_config_cache": "npm",
    # pytest's default cache follows this. `-o cache_dir` would break a strict suite that has
    # turned the cache plugin off, because the option is then unknown.
    "TOX_ENV_DIR": "pytest",
}

#: The parts of a workspace's toolchain folders that ordinary builds write, under the home.
SHARED = """
    .cache/pip .cache/uv .cache/pypoetry .cache/pdm .cache/hatch .cache/pre-commit
    .cache/virtualenv .local/share/virtualenv
    .npm .cache/pnpm .local/share/pnpm/store .cache/yarn .yarn/berry/cache .bun/install/cache
    .cache/node .cache/node-gyp .cache/deno
    .cargo/registry .cargo/git .cargo/.package-cache .cargo/.package-cache-mutate
    .cargo/.global-cache .cargo/.global-cache-journal .cache/cargo-target .cache/sccache .rustup/tmp
    go/pkg .cache/go-mod .cache/go-build .cache/golangci-lint .config/go/telemetry
    .m2/repository .m2/wrapper .gradle/caches .gradle/daemon .gradle/native .gradle/wrapper
    .gradle/workers .gradle/.tmp .ivy2/cache .cache/coursier
    .bundle/cache .gem/specs .cache/gem
    .ccache .cache/ccache .cache/vcpkg .conan2/p .cache/mise
""".split()  # noqa: SIM905

_ALL = (*(f"~/.cache/{name}" for name in MOVED.values()), *(f"~/{path}" for path in SHARED))
_INSIDE = tuple(f"{cache}/" for cache in _ALL)
_ABOVE = {cache[:at] for cache in _ALL for at in range(2, len(cache)) if cache[at] == "/"}


def is_cache(name: str, is_new: bool = True) -> bool:
    """Whether a footprint's name is in a cache, or is a new folder that is needed to hold one."""
    return f"{name}/".startswith(_INSIDE) or (is_new and name in _ABOVE)


def names_cache(pattern: str) -> bool:
    """Whether a pattern asks about a cache itself, and not about a folder that holds one."""
    return any(within(pattern, cache) for cache in _ALL)
