# What every recipe can call. Recipes run as the user, in the home folder, with a private /tmp.

export PIP_CONSTRAINT=$recipes/python-pins.txt PIP_DISABLE_PIP_VERSION_CHECK=1
export UV_CONSTRAINT=$PIP_CONSTRAINT
# Recipes pin the npm packages that they name. This date pins what those depend on.
export npm_config_before=2026-12-20
export npm_config_ignore_scripts=true npm_config_audit=false npm_config_fund=false

fetch() { :; }
build() { :; }

# put FILE: write standard input to a file, making its folder.
put() { mkdir -p "$(dirname "$1")" && cat >"$1"; }

# project NAME: enter a new, empty ~/src/NAME.
project() { rm -rf ~/src/"$1" && mkdir -p ~/src/"$1" && cd ~/src/"$1"; }

# commit PATTERN...: make this folder a Git checkout that ignores the patterns.
commit() {
    [[ $PWD == ~/src/* ]]
    printf '%s\n' "$@" >>.gitignore
    git init --quiet && git add --all && git commit --quiet --message "Import the project"
}

# conda FOLDER PACKAGE...: install conda-forge's packages in a new folder.
conda() {
    rm -rf "$1"
    HOME=/tmp/conda "$recipes/micromamba" create --quiet --yes --channel conda-forge \
        --root-prefix /tmp/conda/root --prefix "$@"
}

# debian PACKAGE...: unpack Debian's packages in /tmp/debian.
debian() (
    cd "$(mktemp -d)" && apt-get -qq download "$@"
    for file in *.deb; do dpkg-deb --extract "$file" /tmp/debian; done
)

# sdist NAME: enter a new project made from the pinned source of a PyPI package.
sdist() {
    project "$1"
    pip download --quiet --no-deps --no-binary "$1" --dest /tmp/sdist "$1"
    tar -xzf /tmp/sdist/"$1"-*.tar.gz --strip-components=1
}

# tarball NAME VERSION: enter a new project made from an npm package.
tarball() {
    project "$1"
    tar -xzf "/tmp/$(npm pack --silent --pack-destination /tmp "$1@$2")" --strip-components=1
}
