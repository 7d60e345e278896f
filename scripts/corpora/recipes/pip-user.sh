# pip and black, installed with `pip install --user` for Debian's Python.
# after: home
# debian: python3-venv

fetch() {
    PYTHONPATH=$(echo /usr/share/python-wheels/pip-*.whl) \
        python3 -m pip install --quiet --user --break-system-packages --ignore-installed pip black
}
