#!/bin/sh
# Installs what the tests run compiled libraries under, and a voice for Whisper to hear, where the
# system has apt-get. Without these tools, the tests leave parts out.
set -eu

missing=
command -v valgrind > /dev/null || missing="$missing valgrind"
command -v espeak-ng > /dev/null || missing="$missing espeak-ng"
command -v qemu-aarch64 > /dev/null || missing="$missing qemu-user"
command -v aarch64-linux-gnu-gcc > /dev/null || missing="$missing gcc-aarch64-linux-gnu libc6-dev-arm64-cross"
[ -n "$missing" ] && command -v apt-get > /dev/null || exit 0

echo "opsmith's tests use these tools. Installing with apt-get:$missing"
as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
$as_root apt-get update -qq
# shellcheck disable=SC2086 # the list is meant to split
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
