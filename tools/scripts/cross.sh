# shellcheck shell=bash
# What building for 64-bit Arm on another machine needs. Source it after dependencies.sh.

arm=

# Sets `arm` from --arm or --arm=CPU.
choose_arm() {
  arm=${1#--arm}
  arm=${arm#=}
  case ${arm:=arm} in
    arm | bluefield2 | bluefield3) ;;
    *) wrong_call "--arm takes bluefield2 or bluefield3, not $arm" ;;
  esac
}

# Sets `sysroot` and `cross_files`.
prepare_cross_build() {
  local tools libraries
  mapfile -t tools < <(libraries_and_tools | grep -v -e '-dev$')
  mapfile -t libraries < <(libraries_and_tools | grep -e '-dev$')
  install_packages g++ g++-aarch64-linux-gnu qemu-user "${tools[@]}"
  sysroot=$(run "${top:?}/tools/scripts/sysroot" libc6-dev libstdc++6 libdpdk-dev \
    "${libraries[@]}" "${test_packages[@]:?}")
  cross_files=("$top/tools/cross/aarch64.ini" "${sysroot:-SYSROOT}/sysroot.ini")
  [[ $arm == arm ]] || cross_files+=("$top/tools/cross/$arm.ini")
  # Meson does not put ccache before a compiler that a cross file names.
  export PATH=/usr/lib/ccache:$PATH
  unset PKG_CONFIG_PATH
}
