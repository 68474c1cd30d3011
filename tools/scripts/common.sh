# shellcheck shell=bash
# What the developer scripts share. Messages go to standard error, so results can be piped.

# shellcheck disable=SC2034
top=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
dry_run=false
# Let ccache share objects with the Debian package, which is built in another locale and folder.
# Meson's unity files name their sources by absolute paths.
export CCACHE_SLOPPINESS=locale${CCACHE_SLOPPINESS:+,$CCACHE_SLOPPINESS} CCACHE_BASEDIR=$top

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
  say "$@"
  exit 1
}

# A script's help is the comment at its head.
show_help() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

wrong_call() {
  say "$* (see $0 --help)"
  exit 2
}

# Runs a command that changes something. A dry run only prints it.
run() {
  if $dry_run; then
    say "would run: $*"
  else
    "$@"
  fi
}

# Like run, but shows the output only if the command fails.
run_quietly() {
  local report
  if $dry_run; then
    run "$@"
  elif ! report=$("$@" 2>&1 </dev/null); then
    say "this failed: $*"$'\n'"$report"
    return 1
  fi
}

is_installed() {
  dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

# The sanitized builds prefer Clang.
has_clang() {
  hash clang++-22 ld.lld-22 2>/dev/null && compgen -G "$(clang++-22 -print-runtime-dir)/*fuzzer*" >/dev/null
}

candidate_version() {
  LC_ALL=C apt-cache policy "$1" 2>/dev/null | sed -n 's/^ *Candidate: \([0-9]\)/\1/p'
}

apt_get() {
  local sudo=()
  if ((EUID != 0)); then
    if ! $dry_run && ! command -v sudo >/dev/null; then
      say "there is no sudo here; have root run: apt-get $*"
      return 1
    fi
    sudo=(sudo)
  fi
  # apt waits for dpkg's lock, but not for those of its lists and downloads.
  run_quietly flock --close /var/lib/apt "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -o DPkg::Lock::Timeout=600 "$@"
}

# One unreachable source fails the update, though the others may have all that is needed.
refresh_package_lists() {
  ${package_lists_are_fresh:-false} || apt_get update || true
  package_lists_are_fresh=true
}

has_vendor_rdma() {
  command -v ofed_info >/dev/null ||
    dpkg-query --show libibverbs1 2>/dev/null | grep -Eqi 'mlnx|ofed|doca'
}

# The packages of a vendor's rdma-core that installing the arguments would replace or remove.
vendor_rdma_at_risk() {
  has_vendor_rdma || return 0
  LC_ALL=C apt-get --simulate install --no-install-recommends "$@" 2>/dev/null |
    sed -En 's/^(Inst|Remv) (rdma-core|ibverbs-[^ ]*|libibverbs[^ ]*|librdmacm[^ ]*) \[.*/\2/p' |
    xargs
}

# Installs those of the Debian packages that are missing, and says which.
install_packages() {
  local package at_risk missing=()
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian or Ubuntu; trusting that it has the likes of: $*"
    return 0
  fi
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  say "packages to install: ${missing[*]}"
  refresh_package_lists
  at_risk=$(vendor_rdma_at_risk "${missing[@]}")
  if [[ -n $at_risk ]]; then
    say "that would replace the vendor's $at_risk, so nothing is installed;" \
      "take ${missing[*]} from the vendor's repository (DOCA or OFED)"
    return 1
  fi
  apt_get install --yes --no-install-recommends --no-remove "${missing[@]}"
}
