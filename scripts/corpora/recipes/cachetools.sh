# A library built with setuptools. Its folder `wheels` stands in for the registry.
# after: pip-user

fetch() {
    sdist cachetools
    python3 -m venv .venv
    .venv/bin/pip install --quiet --editable . build coverage mypy
    pip download --quiet --dest wheels setuptools setuptools-scm wheel six pytest pytest-cov
}

build() {
    cd ~/src/cachetools
    put .pre-commit-config.yaml <<'EOF'
repos:
  - repo: local
    hooks:
      - {id: compile, name: compile, entry: python3 -m py_compile, language: system, types: [python]}
EOF
    commit .venv .tox __pycache__ '*.egg-info' build dist wheels .coverage
}
