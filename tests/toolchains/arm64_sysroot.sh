#!/usr/bin/env bash
# Usage: arm64_sysroot.sh DIR
# Unpacks Debian's arm64 builds of the dependencies into DIR. The system's apt state is left alone.
set -euo pipefail

sysroot=$1
packages=(libhwy-dev libhwy1 libtbb-dev libtbb12 libtbbmalloc2 libtbbbind-2-5
  libopenblas-pthread-dev libopenblas0-pthread libgfortran5 libgtest-dev libgmock-dev)
[[ ! -d $sysroot ]] || exit 0

mkdir -p "$(dirname "$sysroot")"
state=$(mktemp -d "$sysroot.XXXXXX")
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial" "$state/cache"
touch "$state/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Languages=none
  -o "APT::Sandbox::User=$(id -un)" -o "Dir::State::Lists=$state/lists"
  -o "Dir::State::Status=$state/status" -o "Dir::Cache=$state/cache")

cd "$state"
# One unreachable source fails the update, and need not fail the download.
"${apt[@]}" update || true
"${apt[@]}" download "${packages[@]}"
for package in ./*.deb; do
  dpkg-deb --extract "$package" unpacked
done
mv unpacked "$sysroot"
