# Sourced by the other scripts: `use_venv PINS` makes .venv match a pin file and sets $top and $venv.
top=$(cd "$(dirname "$0")/.." && pwd -P)
venv=$top/.venv

find_python() {
    for candidate in ${PYTHON:-} python3 python3.11 python3.12 python3.13 python3.14; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "genesis-probe needs Python 3.11 or newer; put it on PATH or name it in PYTHON." >&2
    return 2
}

use_venv() {
    install_pins "$1"
    "$venv/bin/python" -I "$top/scripts/compile.py" >&2
    # Children cannot write bytecode outside the root, so without this each would compile anew.
    "$venv/bin/python" -m compileall -q "$top/probe" "$top/children" "$top/receipts" >&2 || true
}

install_pins() {
    wanted=$({ echo "$top"; cat "$top"/scripts/pins*.txt "$top/pyproject.toml" \
        "$top/probe/pytest_entry.py"; } | cksum)
    [ "$(cat "$venv/.$1" 2>/dev/null)" = "$wanted" ] && return
    echo "Setting up .venv from scripts/$1 ..." >&2
    if [ ! -x "$venv/bin/pip" ]; then
        python=$(find_python) || exit 2
        "$python" -m venv "$venv"
    fi
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --requirement "$top/scripts/$1" --editable "$top" >&2
    echo "$wanted" >"$venv/.$1"
}
