#!/bin/sh
# Installs MLIR 22 from the system's packages, unless it is there already.
set -eu

prefix=${MLIR_SYS_220_PREFIX:-/usr/lib/llvm-22}
packages="libmlir-22-dev mlir-22-tools llvm-22-dev libclang-22-dev clang-22 libpolly-22-dev lld-22
    libzstd-dev zlib1g-dev g++"

if [ "$prefix" != /usr/lib/llvm-22 ] || ! command -v apt-get > /dev/null; then
    [ -e "$prefix/include/mlir-c/IR.h" ] && exit 0
    echo "MLIR 22 is not in $prefix: install it, and set MLIR_SYS_220_PREFIX and" \
        "TABLEGEN_220_PREFIX to its folder." >&2
    exit 1
fi

missing=
for package in $packages; do
    status=$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2> /dev/null || true)
    [ "$status" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "opsmith needs MLIR 22. Installing with apt-get:$missing"
as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
$as_root apt-get update -qq
# shellcheck disable=SC2086 # the list is meant to split
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
