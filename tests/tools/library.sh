# The source of click, whose test suite the benchmark runs.
python -m pip download --quiet --disable-pip-version-check --no-deps --no-binary click --dest "$1" click==8.5.1
tar -xzf "$1"/click-*.tar.gz -C "$1" --strip-components=1
