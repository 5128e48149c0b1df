#!/usr/bin/env bash
# The browser that the pages and JupyterLab are tested in.
set -euo pipefail
command -v chromium >/dev/null || DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium fonts-liberation
