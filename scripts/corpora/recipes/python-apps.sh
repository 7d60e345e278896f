# One small package, managed by uv (with and without its .venv) and by Poetry.
# after: python-tools

package() {
    project "$1"
    put src/greeting/__init__.py <<'EOF'
import six


def greet(name):
    return f"Hello, {six.ensure_str(name)}"
EOF
    put tests/test_greeting.py <<'EOF'
from greeting import greet


def test_greet(tmp_path):
    (tmp_path / "name").write_text("world")
    assert greet((tmp_path / "name").read_bytes()) == "Hello, world"
EOF
    put pyproject.toml <<EOF
[project]
name = "greeting"
version = "1.0"
requires-python = ">=3.11"
dependencies = ["six==1.17.0"]

[build-system]
requires = ["$2"]
build-backend = "$3"
EOF
}

fetch() {
    for name in uv-app uv-clone; do
        package $name hatchling==1.33.0 hatchling.build
        uv add --quiet --dev --constraints "$PIP_CONSTRAINT" pytest
    done
    rm -r .venv
    package poetry-app poetry-core poetry.core.masonry.api
    rm -rf ~/.cache/pypoetry/virtualenvs
    poetry install
    poetry run pip install --quiet pytest
}

build() {
    for name in uv-app uv-clone poetry-app; do
        cd ~/src/$name && commit .venv __pycache__ dist
    done
}
