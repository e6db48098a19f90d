# shellcheck shell=bash
# Sourced by the scripts beside it.

# shellcheck disable=SC2034
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
script=$(realpath "$0")

note() { echo "${script##*/}: $*" >&2; }

die() {
    note "$@"
    exit 1
}

# Prints the comment at the top of the script and exits with the given status.
usage() {
    sed -n '2,/^[^#]/s/^# \?//p' "$script"
    exit "$1"
}

# build PRESET [TARGET...]
build() {
    (cd "$root" && cmake --preset "$1" --log-level=WARNING >/dev/null)
    (($# > 1)) || set -- "$1" all
    cmake --build "$root/build/$1" -j "${JOBS:-$(nproc)}" --target "${@:2}"
}

# Has build/release also test with conda-forge's UCX. Returns 77 if there is no micromamba.
use_conda_ucx() {
    local make=$root/scripts/conda-env newest oldest unknown
    "$make" openmpi >/dev/null && "$make" mpich >/dev/null && newest=$("$make" ucx) &&
        oldest=$("$make" ucx-1.16) && unknown=$("$make" ucx-1.12) || return
    (cd "$root" && cmake --preset release --log-level=WARNING -DUCTUD_OTHER_UCX_PREFIX="$newest" \
        -DUCTUD_MORE_UCX_PREFIXES="$unknown;$oldest" >/dev/null)
}

# run_ctest PRESET: with CI=true, a skipped test is a failure.
run_ctest() {
    local report=$root/build/$1/ctest.xml
    (cd "$root" && ctest --preset "$1" -j "${JOBS:-$(nproc)}" --output-junit "$report")
    if [[ ${CI-} == true ]] && grep -q 'status="notrun"' "$report"; then
        die "a test was skipped, and CI must run them all"
    fi
}

# private_apt FOLDER COMMAND...: apt with package lists of its own, which needs no root.
private_apt() {
    mkdir -p "$1/lists/partial"
    "$2" -o Dir::State::lists="$1/lists" -o Dir::Cache="$1" -o APT::Sandbox::User="$(id -un)" "${@:3}"
}

# unpack_debs FOLDER DEB...: /lib and /usr/lib become one, as on an installed system.
unpack_debs() {
    local package
    mkdir -p "$1/usr/lib"
    ln -s usr/lib "$1/lib"
    for package in "${@:2}"; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$1"
    done
}
