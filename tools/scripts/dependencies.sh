# shellcheck shell=bash
# What building Weir needs. Source it after common.sh.

oldest_dpdk=22.11
# shellcheck disable=SC2034
test_packages=(libbenchmark-dev libgmock-dev libgtest-dev)
# shellcheck disable=SC2034
sanitizer_packages=(clang-22 libclang-rt-22-dev lld-22 llvm-22)

require_recent_dpdk() {
  local version=$1 origin=$2
  printf '%s\n' "$oldest_dpdk" "$version" | sort --version-sort --check=quiet && return
  die "$origin has DPDK $version, and Weir needs $oldest_dpdk or later." \
    "Use Debian 12 or 13; or install a newer DPDK (from DOCA, or built" \
    "from dpdk.org) and put the folder of its libdpdk.pc in PKG_CONFIG_PATH."
}

# Prints the libdpdk.pc to use. It searches by itself, since pkg-config may not be installed yet.
find_dpdk() {
  local folder chosen
  IFS=: read -ra chosen <<<"${PKG_CONFIG_PATH-}"
  for folder in "${chosen[@]}" \
    {/opt/mellanox/dpdk,/usr/local,/usr}/{"lib/$(uname -m)-linux-gnu",lib64,lib}/pkgconfig; do
    if [[ -f $folder/libdpdk.pc ]]; then
      realpath --no-symlinks "$folder/libdpdk.pc"
      return
    fi
  done
}

# The build dependencies of the Debian package, except debhelper and DPDK, which callers handle.
libraries_and_tools() {
  sed -n '/^Build-Depends:/,/^[^ ]/s/^ \([^ ,]*\).*/\1/p' "${top:?}/debian/control" |
    grep -vx -e debhelper-compat -e libdpdk-dev
}

# Also installs the packages in its arguments. A DPDK that is kept goes into PKG_CONFIG_PATH.
install_build_dependencies() {
  local found version packages
  mapfile -t packages < <(libraries_and_tools)
  found=$(find_dpdk)
  if [[ -n $found ]]; then
    version=$(sed -n 's/^Version: *//p' "$found")
    require_recent_dpdk "$version" "$found"
    if [[ $found != /usr/lib* ]]; then
      say "keeping DPDK $version, from $found"
      [[ :${PKG_CONFIG_PATH-}: == *":${found%/*}:"* ]] ||
        export PKG_CONFIG_PATH=${found%/*}${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
    fi
  else
    if command -v apt-get >/dev/null; then
      say "there is no DPDK here; updating apt's lists to see which version it has"
      refresh_package_lists
    fi
    version=$(candidate_version libdpdk-dev || true)
    [[ -z $version ]] || require_recent_dpdk "${version#*:}" "this distribution"
    packages+=(libdpdk-dev)
  fi
  install_packages g++ "${packages[@]}" "$@"
}
