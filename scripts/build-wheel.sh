#!/bin/sh
# Builds the wheel in dist/, for any x86-64 Linux with glibc 2.28 or newer. Arguments go to maturin.
#
# The system's MLIR needs a newer glibc. So the command is linked with conda-forge's, against that
# glibc, and carries its own libstdc++, zlib and zstd. The build scripts still use the system's.
set -eu
cd "$(dirname "$0")/.."

if [ "$(uname -m)" != x86_64 ] || ! command -v micromamba > /dev/null; then
    echo "A portable wheel needs x86-64 and micromamba. For this machine alone: pip wheel ." >&2
    exit 1
fi

root=$(realpath -m "${CARGO_TARGET_DIR:-target}/wheel")
conda=$root/conda
llvm=22.1.0
if [ ! -e "$conda/include/mlir-c/IR.h" ]; then
    micromamba create --yes --quiet --prefix "$conda" --channel conda-forge \
        "llvmdev=$llvm" gxx_impl_linux-64=14 sysroot_linux-64=2.28 zlib zstd-static libxml2-devel
    # In an explicit list, a package comes alone. This one's static libraries need nothing more.
    mlir=$(micromamba search --channel conda-forge --json "mlir=$llvm" |
        python3 -c 'import json, sys; print("{url}#{md5}".format(**json.load(sys.stdin)["result"]["pkgs"][0]))')
    printf '@EXPLICIT\n%s\n' "$mlir" > "$root/mlir.txt"
    micromamba install --yes --quiet --prefix "$conda" --file "$root/mlir.txt"
fi
if [ ! -e "$root/tools/bin/auditwheel" ]; then
    python3 -m venv "$root/tools"
    "$root/tools/bin/pip" install --quiet maturin==1.17.3 auditwheel==6.8.2
fi

# The linker looks in this folder first, and finds no shared twin of these there.
compiler=$conda/bin/x86_64-conda-linux-gnu-gcc
mkdir -p "$root/static"
ln -sf "$("$compiler" -print-file-name=libstdc++.a)" "$conda/lib/libz.a" "$conda/lib/libzstd.a" "$root/static"
# The compiler's installed specs would write its own folder into the command's search path.
"$compiler" -dumpspecs > "$root/specs"
cat > "$root/link" << END
#!/bin/sh
exec "$compiler" -specs="$root/specs" -Wl,--sysroot="$("$compiler" -print-sysroot)" -L"$root/static" "\$@"
END
chmod +x "$root/link"

rm -f dist/opsmith-*.whl
CARGO_ENCODED_RUSTFLAGS=$(printf '%s\037%s' "-Clinker=$root/link" "--remap-path-prefix=$HOME=~") \
    MLIR_SYS_220_PREFIX=$conda CARGO_TARGET_DIR=$root \
    "$root/tools/bin/maturin" build --release --target x86_64-unknown-linux-gnu \
    --compatibility manylinux_2_28 --auditwheel check --out dist "$@" -- -Clinker-flavor=gcc
"$root/tools/bin/auditwheel" show dist/opsmith-*.whl
ls -l dist/opsmith-*.whl
