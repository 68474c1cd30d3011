// This machine's RoCE ports, and the one that leads to a switch.
#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <string>
#include <vector>

#include "nic/transport/transport.hpp"
#include "nic/transport/verbs/regions.hpp"

namespace weir::host::verbs {

// An open device. It outlives its queue pairs.
struct Device {
  explicit Device(ibv_device& device);

  std::string name;
  Owned<ibv_context, ibv_close_device> context;
  Owned<ibv_pd, ibv_dealloc_pd> domain;
  Owned<ibv_comp_channel, ibv_destroy_comp_channel> events;  // Non-blocking.
  ibv_device_attr limits{};
  Regions regions;
};

// An active port, with one of its GIDs for RoCEv2 over IPv4.
struct Port {
  std::shared_ptr<Device> device;
  uint8_t number = 0;
  uint8_t gid_index = 0;
  wire::Ipv4 address;
  uint32_t path_mtu = 0;

  std::string describe() const;
};

// Those that the settings allow. If there is none, it throws an Error that says what each lacks.
std::vector<Port> find_ports(const VerbsSettings& settings);

// The one with the address from which the kernel's routes reach `remote`, or null.
const Port* port_towards(const std::vector<Port>& ports, const wire::Endpoint& remote);

ibv_gid gid_of(wire::Ipv4 address);

}  // namespace weir::host::verbs
