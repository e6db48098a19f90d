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
