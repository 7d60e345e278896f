# A library with a src layout, installed in its .venv as editable.
# after: pip-user

fetch() {
    sdist itsdangerous
    python3 -m venv .venv
    .venv/bin/pip install --quiet --editable . pytest pytest-cov pytest-xdist freezegun
}

build() {
    cd ~/src/itsdangerous
    commit .venv __pycache__ .coverage htmlcov
}
