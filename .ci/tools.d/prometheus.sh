#!/usr/bin/env bash
# Debian's Prometheus, promtool and Pushgateway, for the export tests. They are unpacked and not installed,
# since installing them starts services.
set -euo pipefail

bin=$PWD/.tools/bin
[[ -x $bin/prometheus && -x $bin/promtool && -x $bin/prometheus-pushgateway ]] && exit 0

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
cd "$scratch"

download() { apt-get -qq -o APT::Sandbox::User="$(id -un)" "$@" download prometheus prometheus-pushgateway; }
if ! download; then
    # The machine's package lists are missing or stale. Private ones need no root.
    mkdir -p lists/partial cache
    private=(-o Dir::State::Lists="$scratch/lists" -o Dir::Cache="$scratch/cache")
    apt-get -qq -o APT::Sandbox::User="$(id -un)" "${private[@]}" update
    download "${private[@]}"
fi
for package in *.deb; do dpkg-deb -x "$package" files; done
if [[ ! -x files/usr/bin/promtool ]]; then # It has its own package from Debian 13 on.
    apt-get -qq ${private[@]+"${private[@]}"} download promtool
    dpkg-deb -x promtool_*.deb files
fi

mkdir -p "$bin"
mv files/usr/bin/{prometheus,promtool,prometheus-pushgateway} "$bin/"
