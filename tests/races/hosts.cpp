#include "tests/races/hosts.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <iterator>
#include <set>
#include <stdexcept>
#include <string_view>

namespace weir::test {
namespace {

thread_local int pretended_host = 0;

bool has_shared_memory() {
  std::ifstream maps("/proc/self/maps");
  const std::string text(std::istreambuf_iterator<char>(maps), {});
  return text.find("/memfd:weir-host ") != std::string::npos;
}

}  // namespace

void pretend_to_be_on(int host) { pretended_host = host; }

Comm join_with_no_switch(const std::vector<int>& hosts, const std::string& job, int rank) {
  std::array<char, 32> rendezvous{};
  check(weir_rendezvous_open("127.0.0.1", rendezvous.data(), rendezvous.size()));
  weir_options options = WEIR_OPTIONS_INIT;
  options.rendezvous = rendezvous.data();
  options.rank_trees = "auto";
  options.transport = "udp";
  options.timeout = 120;
  pretend_to_be_on(hosts.at(rank));
  Comm comm(static_cast<int>(hosts.size()), job.c_str(), rank, &options);

  const size_t count = std::set(hosts.begin(), hosts.end()).size();
  if (count < hosts.size() && !has_shared_memory()) throw std::logic_error("no shared memory");
  // On one host, shared memory is listed too.
  if (comm.signals().size() != std::max<size_t>(count, 2)) throw std::logic_error("a tree lacks");
  return comm;
}

}  // namespace weir::test

// libweir knows a host by its network namespace, and real ones would need root.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int stat(const char* path, struct stat* found) noexcept {
  const int result = fstatat(AT_FDCWD, path, found, 0);
  if (result == 0 && std::string_view(path) == "/proc/thread-self/ns/net") {
    found->st_ino += weir::test::pretended_host;
  }
  return result;
}
