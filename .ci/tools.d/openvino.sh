#!/usr/bin/env bash
# ONNX Runtime's OpenVINO build, in an environment of its own: its wheel conflicts with the stock one.
set -euo pipefail

target=.tools/openvino
version=1.24.1

if [ "$(uname -sm)" != "Linux x86_64" ]; then
    echo "onnxruntime-openvino is only installed on Linux x86_64." >&2
    exit 0
fi
[ -x "$target/bin/python" ] || .venv/bin/uv venv --quiet --python .venv/bin/python "$target"
# The wheel holds OpenVINO's libraries, so the openvino package and its telemetry client are not needed.
.venv/bin/uv pip install --quiet --compile-bytecode --python "$target/bin/python" "onnxruntime-openvino==$version"
