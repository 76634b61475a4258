#!/usr/bin/env bash
# Packs the command, the check and its cases into one archive: pack.sh OPSMITH PYTHON ARCHIVE
set -euo pipefail
opsmith=$1 python=$2 archive=$3
source=$(dirname "$0")/../..
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
folder=$scratch/opsmith-gpu-check

mkdir -p "$folder/python/opsmith" "$folder/python/tests"
cp "$opsmith" "$folder/opsmith"
cp "$source"/benches/gpu/{run,*.py} "$source/LICENSE" "$folder"
cp "$source"/python/opsmith/*.py "$folder/python/opsmith"
cp "$source/python/tests/test_cuda.py" "$folder/python/tests"
"$python" "$source/benches/yardstick/pitfalls.py" "$folder/cases/pitfalls"
"$python" "$source/benches/yardstick/opinfo.py" "$folder/cases/opinfo" --seed 0 --every 3

tar -C "$scratch" --owner=0 --group=0 -c opsmith-gpu-check | xz --threads=0 > "$archive"
du -h "$archive"
