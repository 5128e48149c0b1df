#!/usr/bin/env bash
# Checks the GitHub Actions example. It comes from conda-forge.
set -euo pipefail
[ -x .tools/bin/actionlint ] && exit 0
conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "actionlint needs micromamba, mamba or conda to install." >&2
    exit 1
}
"$conda" create -y -q -p "$PWD/.tools/actionlint" --override-channels -c conda-forge actionlint
mkdir -p .tools/bin
ln -sf ../actionlint/bin/actionlint .tools/bin/actionlint
