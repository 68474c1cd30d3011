// The checks of the addresses on which a switch listens.
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>
#include <system_error>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/base/text.hpp"
#include "tools/weir/doctor/checks.hpp"

namespace weir::doctor {
namespace {

void try_binding(const std::string& subject, int type, const wire::Endpoint& endpoint,
                 Findings& findings) {
  const Descriptor probe(socket(AF_INET, type | SOCK_CLOEXEC, 0));
  const int on = 1;  // Connections that are closing do not stop a listener.
  if (type == SOCK_STREAM) setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const sockaddr_in address{AF_INET, htons(endpoint.port), {htonl(endpoint.address.value)}};
  if (bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return;
  const std::error_code error(errno, std::generic_category());
  findings.push_back(
      {Level::kFailure, "addresses",
       fmt::format("{} cannot listen on {}: {}", subject, to_string(endpoint), error.message()),
       "give it an address from `ip -brief address`, and a port that `ss -tuln` does not list"});
}

}  // namespace

bool is_running(const config::SwitchConfig& planned) {
  sockaddr_un address{AF_UNIX};
  planned.management.socket.value_or("").copy(address.sun_path, sizeof address.sun_path - 1);
  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  return connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

Findings check_addresses(const config::SwitchConfig& planned) {
  Findings findings;
  for (const config::Port& port : planned.ports) {
    if (const auto folder = (std::filesystem::current_path() / port.device).parent_path();
        port.kind == config::PortKind::kMemif && access(folder.c_str(), W_OK | X_OK) != 0) {
      findings.push_back(
          {Level::kFailure, "addresses",
           fmt::format("port {} cannot make its socket in {}", port.name, folder.string()),
           "make that folder, or name one that this user may write to"});
    }
    const uint16_t first = port.socket_port.value_or(0);
    for (uint32_t lane = 0; port.socket_port && lane < (first == 0 ? 1 : planned.cores); ++lane) {
      try_binding("port " + port.name, SOCK_DGRAM,
                  {port.socket_address, static_cast<uint16_t>(first + lane)}, findings);
    }
  }
  if (planned.management.listen) {
    try_binding("management", SOCK_STREAM, *planned.management.listen, findings);
  }
  return findings;
}

}  // namespace weir::doctor
