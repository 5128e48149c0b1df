#!/usr/bin/env bash
# What the Kusto tests run: Azurite (Microsoft's blob and queue emulator) and Microsoft's KQL parser.
set -euo pipefail

packages="azurite@3.35.0 @kusto/language-service-next@12.4.1" # The newest Azurite that runs on Node.js 20.
folder=.tools/kusto

if [ "$(cat "$folder/installed" 2>/dev/null)" != "$packages" ]; then
    mkdir -p "$folder"
    # shellcheck disable=SC2086
    npm install --prefix "$folder" --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel=error $packages
    echo "$packages" >"$folder/installed"
fi
