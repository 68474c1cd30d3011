#include "nic/transport/verbs/port.hpp"

#include <fcntl.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>

#include "dataplane/base/text.hpp"
#include "dataplane/socket/udp_socket.hpp"
#include "nic/transport/error.hpp"
#include "nic/transport/verbs/regions.hpp"

namespace weir::host::verbs {
namespace {

constexpr size_t kAddressOffset = 12;  // In ::ffff:a.b.c.d.

std::optional<wire::Ipv4> address_in(const ibv_gid& gid) {
  const wire::Ipv4 address{ntohl(wire::load<uint32_t>(&gid.raw[kAddressOffset]))};
  if (std::memcmp(gid_of(address).raw, gid.raw, sizeof gid.raw) != 0) return std::nullopt;
  return address;
}

// Port 0 stands for any.
bool is_allowed(const VerbsSettings& settings, const std::string& device, uint8_t port) {
  return settings.ports.empty() || std::ranges::any_of(settings.ports, [&](const auto& each) {
           return each.device == device && (port == 0 || each.port == 0 || each.port == port);
         });
}

// Says what the port lacks, if it adds nothing.
std::string add_gids(const std::shared_ptr<Device>& device, uint8_t number,
                     std::optional<uint8_t> wanted, std::vector<Port>& ports) {
  ibv_port_attr port{};
  if (ibv_query_port(device->context.get(), number, &port) != 0) return "cannot be queried";
  if (port.link_layer != IBV_LINK_LAYER_ETHERNET) return "is InfiniBand, not Ethernet";
  if (port.state != IBV_PORT_ACTIVE) return "is down";
  const size_t before = ports.size();
  for (int index = 0; index < std::min(port.gid_tbl_len, 256); ++index) {
    ibv_gid_entry entry{};
    if ((wanted && index != *wanted) ||
        ibv_query_gid_ex(device->context.get(), number, index, &entry, 0) != 0) {
      continue;
    }
    const auto address = address_in(entry.gid);
    if (entry.gid_type != IBV_GID_TYPE_ROCE_V2 || !address) continue;
    ports.push_back(
        {device, number, static_cast<uint8_t>(index), *address, 128U << port.active_mtu});
  }
  if (ports.size() != before) return {};
  return wanted
             ? fmt::format("has no GID for RoCEv2 over IPv4 at WEIR_IB_GID_INDEX {}", int{*wanted})
             : "has no GID for RoCEv2 over IPv4: give its interface an IPv4 address";
}

}  // namespace

Device::Device(ibv_device& device)
    : name(ibv_get_device_name(&device)), context(ibv_open_device(&device)) {
  if (context) domain.reset(ibv_alloc_pd(context.get()));
  if (domain) events.reset(ibv_create_comp_channel(context.get()));
  if (events) errno = ibv_query_device(context.get(), &limits);
  if (!events || errno != 0 || fcntl(events->fd, F_SETFL, O_NONBLOCK) != 0) {
    throw Error::from_errno(WEIR_ERR_TRANSPORT, name + " cannot be opened");
  }
}

std::string Port::describe() const {
  return fmt::format("{}:{} with GID {} ({})", device->name, int{number}, int{gid_index},
                     to_string(address));
}

std::vector<Port> find_ports(const VerbsSettings& settings) {
  guard_against_fork();
  int count = 0;
  const Owned<ibv_device*, ibv_free_device_list> list(ibv_get_device_list(&count));
  std::vector<Port> ports;
  std::string reasons;
  const auto note = [&](const std::string& reason) {
    reasons += fmt::format("{}{}", reasons.empty() ? "" : "; ", reason);
  };
  for (ibv_device* const each : std::span(list.get(), list ? count : 0)) {
    if (const std::string name = ibv_get_device_name(each); !is_allowed(settings, name, 0)) {
      note(name + " is not in WEIR_IB_HCA");
      continue;
    }
    try {
      const auto device = std::make_shared<Device>(*each);
      for (int number = 1; number <= device->limits.phys_port_cnt; ++number) {
        note(fmt::format("{}:{} {}", device->name, number,
                         is_allowed(settings, device->name, number)
                             ? add_gids(device, number, settings.gid_index, ports)
                             : "is not in WEIR_IB_HCA"));
      }
    } catch (const Error& error) {
      note(error.what());
    }
  }
  if (!ports.empty()) return ports;
  throw Error(WEIR_ERR_TRANSPORT, (reasons.empty() ? "this machine has no RDMA device" : reasons) +
                                      " (try `weir doctor --roce`)");
}

const Port* port_towards(const std::vector<Port>& ports, const wire::Endpoint& remote) {
  const std::optional<wire::Ipv4> source = route_source(remote);
  const auto found = source ? std::ranges::find(ports, *source, &Port::address) : ports.end();
  return found == ports.end() ? nullptr : &*found;
}

ibv_gid gid_of(wire::Ipv4 address) {
  ibv_gid gid{};
  wire::store(&gid.raw[kAddressOffset - 2], uint16_t{0xffff});
  wire::store(&gid.raw[kAddressOffset], htonl(address.value));
  return gid;
}

}  // namespace weir::host::verbs
