#!/usr/bin/env bash
# Makes a Python 3.8 environment like the Poplar SDK's in the folder given.
set -euo pipefail
folder=$1

is_3_8() { "$1" -c 'import sys; sys.exit(sys.version_info[:2] != (3, 8))' 2>/dev/null; }

find_python() {
    # pyenv's shim is on the path even when it does not run.
    for python in python3.8 "$(pyenv root 2>/dev/null)"/versions/3.8.*/bin/python; do
        if is_3_8 "$python"; then
            echo "$python"
            return
        fi
    done
}

if ! is_3_8 "$folder/bin/python"; then
    python=$(find_python)
    if [ -n "$python" ]; then
        "$python" -m venv "$folder"
    elif command -v micromamba >/dev/null; then
        micromamba create --yes --quiet --prefix "$(realpath -m "$folder")" \
            --channel conda-forge python=3.8 pip
    else
        echo "The IPU tests need Python 3.8: install python3.8, or micromamba to fetch it." >&2
        exit 1
    fi
fi
"$folder/bin/python" -m pip install --quiet --requirement "$(dirname "$0")/requirements.txt"
