# Sourced by the other scripts. Makes the virtual environment and installs the package in it,
# unless they are up to date. CHUNKWELL_VENV names another place for the environment.

cd "$(dirname "${BASH_SOURCE[0]}")/.."
venv=${CHUNKWELL_VENV:-$PWD/.venv}
export PATH=$venv/bin:$PATH PYO3_PYTHON=$venv/bin/python PIP_DISABLE_PIP_VERSION_CHECK=1
export PYTHONPATH=$PWD/scripts/plugins
[ -z "${CHUNKWELL_NO_SKIPS:-}" ] || export PYTEST_ADDOPTS="-p no_skips ${PYTEST_ADDOPTS:-}"

# when_changed STAMP FINGERPRINT COMMAND: runs COMMAND unless it has succeeded for FINGERPRINT.
when_changed() {
    local stamp=$venv/$1.stamp fingerprint=$2
    if [ "$(cat "$stamp" 2>/dev/null)" != "$fingerprint" ]; then
        rm -f "$stamp"
        "$3"
        echo "$fingerprint" >"$stamp"
    fi
}

install_tools() {
    [ -x "$venv/bin/python" ] || python3 -m venv "$venv"
    python -m pip install --quiet 'pip>=25.1'
    python -m pip install --quiet --no-compile --group test
}

install_wheel() {
    rm -rf target/test-wheel
    maturin build --locked --profile dev --out target/test-wheel
    python -m pip install --quiet --force-reinstall --no-deps target/test-wheel/*.whl
}

fingerprint() {
    find "$@" -type f -not -name '*.pyc' -not -name '*.so' -exec cksum {} + | sort | cksum
}

when_changed tools "$(fingerprint pyproject.toml)" install_tools
when_changed wheel "$(fingerprint ../src ../Cargo.toml src chunkwell Cargo.* pyproject.toml)" install_wheel
