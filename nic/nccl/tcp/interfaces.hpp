// The kernel's interfaces that NCCL's own sockets would use.
#pragma once

#include <netinet/in.h>

#include <string>
#include <vector>

namespace weir::nccl {

union Address {
  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;
};

// ADDRESS, or with a port ADDRESS:PORT.
std::string to_string(const Address& address);

struct Interface {
  std::string name;
  Address address{};
  std::string pci_path;  // Empty for a virtual one.
  int megabits_per_second = 0;
};

// Follows NCCL_SOCKET_IFNAME and NCCL_SOCKET_FAMILY. Throws if there is none.
std::vector<Interface> find_interfaces();

}  // namespace weir::nccl
