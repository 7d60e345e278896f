"""Lists what a workspace takes from the user's home and environment, and what it leaves behind.

Paths are relative to the home. A test keeps the table in guides/workspace.md equal.
"""

import re

#: Folders that come along. After `=` is the variable that moves one, where it has one.
FOLDERS = {
    "Any": ".local/bin .local/lib .local/include .asdf=ASDF_DATA_DIR "
    ".local/share/mise=MISE_DATA_DIR .cache/mise",
    "Python": ".pyenv=PYENV_ROOT .virtualenvs=WORKON_HOME .local/pipx .local/share/pipx=PIPX_HOME "
    ".local/share/uv .local/share/virtualenv .local/share/virtualenvs .local/share/hatch "
    ".local/share/pdm .local/share/pypoetry .rye .pixi .conda anaconda3 miniconda3 miniforge3 "
    "micromamba .cache/pip=PIP_CACHE_DIR .cache/uv=UV_CACHE_DIR .cache/pypoetry .cache/pdm "
    ".cache/hatch .cache/virtualenv .cache/pre-commit=PRE_COMMIT_HOME",
    "Node": ".nvm=NVM_DIR .volta=VOLTA_HOME .local/share/fnm=FNM_DIR .bun=BUN_INSTALL "
    ".npm=npm_config_cache .npm-global .npm-packages .local/share/pnpm=PNPM_HOME .cache/pnpm .yarn "
    ".cache/yarn .cache/node .cache/node-gyp .cache/deno=DENO_DIR "
    ".cache/ms-playwright=PLAYWRIGHT_BROWSERS_PATH .cache/puppeteer .cache/Cypress",
    "Rust": ".cargo=CARGO_HOME .rustup=RUSTUP_HOME .cache/cargo-target=CARGO_TARGET_DIR "
    ".cache/sccache",
    "Go": "go=GOPATH sdk .cache/go-mod=GOMODCACHE .cache/go-build=GOCACHE .cache/golangci-lint",
    "Java": ".m2 .gradle=GRADLE_USER_HOME .sdkman=SDKMAN_DIR .jdks .ivy2 .sbt .cache/coursier",
    "Ruby": ".rbenv=RBENV_ROOT .rvm .rubies .gem .local/share/gem .gems=GEM_HOME .bundle",
    "C": ".ccache .cache/ccache=CCACHE_DIR .conan2=CONAN_HOME vcpkg=VCPKG_ROOT .cache/vcpkg",
}
#: Set even if the user has not. These tools record their folder's path, or would not find it.
ALWAYS_SET = ("CARGO_HOME", "RUSTUP_HOME", "GOPATH", "GOCACHE", "UV_CACHE_DIR", "npm_config_cache")

#: A copy workspace does without these. Their tool resolves links, and can fill them offline.
NOT_LINKED = (".cache/virtualenv", ".local/share/virtualenv")

#: Never readable, neither in the disposable home nor at their real path.
CREDENTIALS = (
    ".netrc .git-credentials .config/git/credentials .config/gh/hosts.yml .pypirc "
    ".config/pypoetry/auth.toml .local/share/uv/credentials .conda/tokens .npmrc .npm/_logs "
    ".yarnrc .yarnrc.yml .bunfig.toml .config/pnpm/rc .cargo/credentials .cargo/credentials.toml "
    ".m2/settings-security.xml .gradle/gradle.properties .gradle/daemon .sbt/.credentials "
    ".ivy2/.credentials .gem/credentials .local/share/gem/credentials .bundle/config "
    ".conan2/credentials.json .conan2/.conan.db"
)
#: Settings that come along, unless they look as if they held a credential.
SETTINGS = (
    ".tool-versions .config/mise/config.toml .config/git/ignore .config/pip/pip.conf "
    ".pip/pip.conf .config/uv/uv.toml .config/pypoetry/config.toml .condarc .cargo/config "
    ".cargo/config.toml .config/go/env .m2/settings.xml .gradle/init.gradle .gemrc "
    ".config/ccache/ccache.conf"
)
#: Variables that come along, on the same condition.
VARIABLES = (
    "USER LOGNAME SHELL CI NO_COLOR GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME "
    "GIT_COMMITTER_EMAIL PYTHONPATH PYENV_VERSION CONDA_PREFIX PIP_NO_INDEX PIP_FIND_LINKS "
    "UV_PYTHON UV_OFFLINE UV_NO_INDEX UV_FIND_LINKS NODE_PATH NODE_OPTIONS NODE_ENV "
    "npm_config_offline RUSTFLAGS RUSTUP_TOOLCHAIN CARGO_NET_OFFLINE GOROOT GOFLAGS GOPROXY "
    "GOPRIVATE GOTOOLCHAIN CGO_ENABLED JAVA_HOME CLASSPATH MAVEN_OPTS GEM_PATH RUBYLIB "
    "RBENV_VERSION BUNDLE_PATH CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH "
    "LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH"
)
#: The keys of Git's global configuration that come along.
GIT_KEYS = r"^(user\.(name|email)|init\.defaultbranch|safe\.directory|core\.excludesfile)$"

_CREDENTIAL = re.compile(
    r"(?i)token|passw|passphrase|secret|credential|auth(?!or)|api.?key|<server|://[^/\s]*@"
)


def folders() -> list[tuple[str, str]]:
    """Each folder, with its variable or an empty text."""
    entries = (entry.partition("=") for row in FOLDERS.values() for entry in row.split())
    return [(path, variable) for path, _, variable in entries]


def may_hold_credential(text: str) -> bool:
    return _CREDENTIAL.search(text) is not None
