# Python's tools, each in an environment of its own through pipx or uv.
# after: pip-user

fetch() {
    pip install --quiet --user --break-system-packages pipx uv flake8
    for tool in poetry tox; do pipx install --force "$tool"; done
    for tool in ruff pre-commit; do uv tool install --force --python /usr/bin/python3 "$tool"; done
}
