#!/usr/bin/env bash
# Debian's hyperfine and Google Benchmark, whose fresh output the readers are tested on. They are unpacked
# and not installed, which needs no root. Building the test's benchmark takes the machine's C++ compiler.
set -euo pipefail

tools=$PWD/.tools
[[ -x $tools/bin/hyperfine && -d $tools/google-benchmark/usr/include ]] && exit 0

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
cd "$scratch"

options=(-qq -o APT::Sandbox::User="$(id -un)")
download() {
    # The library's package is named after its version, such as libbenchmark1debian.
    library=$(apt-cache "${options[@]}" -o quiet=0 depends libbenchmark-dev | grep -om1 'libbenchmark[0-9][^ ]*') &&
        apt-get "${options[@]}" download hyperfine libbenchmark-dev "$library"
}
if ! download; then
    # The machine's package lists are missing or stale. Private ones need no root.
    mkdir -p lists/partial cache
    options+=(-o Dir::State::Lists="$scratch/lists" -o Dir::Cache="$scratch/cache")
    apt-get "${options[@]}" update
    download
fi

dpkg-deb -x hyperfine_*.deb hyperfine
for package in libbenchmark*.deb; do dpkg-deb -x "$package" google-benchmark; done
mkdir -p "$tools/bin"
rm -rf "$tools/google-benchmark"
mv google-benchmark "$tools/"
mv hyperfine/usr/bin/hyperfine "$tools/bin/"
