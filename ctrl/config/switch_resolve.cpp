#include <fmt/ranges.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "ctrl/config/spelling.hpp"
#include "ctrl/config/switch_terms.hpp"
#include "ctrl/config/units.hpp"
#include "dataplane/aggregate/tree_table.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::config {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kMinMemoryBytes = uint64_t{1} << 20;
constexpr uint64_t kMaxMemoryBytes = uint64_t{1} << 40;
constexpr uint32_t kMinWindow = 4;
constexpr uint32_t kMaxBridgeMacs = 1 << 22;

template <typename Number, typename Format>
void require_range(Number value, Number min, Number max, const Setting& setting, Format format) {
  require(value >= min && value <= max, setting,
          fmt::format("must be from {} to {}, not {}", format(min), format(max), format(value)));
}

void require_range(uint32_t value, uint32_t min, uint32_t max, const Setting& setting) {
  require_range(value, min, max, setting, [](uint32_t number) { return number; });
}

void require_token(const std::string& token, const Setting& setting) {
  require(std::ranges::none_of(token, [](unsigned char c) { return c < ' '; }), setting,
          "the token must be one line of text");
}

void resolve_cores(SwitchConfig& config) {
  if (!config.cpus.empty()) config.cores = config.cpus.size();
  require(config.cores >= 1 && config.cores <= wire::kMaxLanes, {"cores"},
          fmt::format("a switch has 1 to {} cores, not {}; a number is a count, and a list such as "
                      "[0] names CPUs",
                      wire::kMaxLanes, config.cores));
  require_range(config.udp_port, 1, UINT16_MAX + 1 - config.cores, {"udp_port"});
}

void resolve_policy(jobs::Policy& policy) {
  if (policy.memory_bytes != 0) {
    require_range(policy.memory_bytes, kMinMemoryBytes, kMaxMemoryBytes, {"aggregation", "memory"},
                  format_bytes);
    policy.job_memory_bytes = std::min(policy.job_memory_bytes, policy.memory_bytes);
  }
  require_range(policy.max_jobs, 1, aggregate::TreeTable::kCapacity, {"aggregation", "max_jobs"});
  require_range(policy.max_chunk_bytes, wire::kMinChunkBytes, wire::kMaxChunkBytes,
                {"aggregation", "max_chunk"}, format_bytes);
  require(policy.max_chunk_bytes % wire::kChunkMultiple == 0, {"aggregation", "max_chunk"},
          fmt::format("must be a multiple of {} bytes", wire::kChunkMultiple));
  require_range(policy.max_window, kMinWindow, wire::kMaxWindow, {"aggregation", "window"});
  require(std::has_single_bit(policy.max_window), {"aggregation", "window"},
          fmt::format("must be a power of two, such as {}", std::bit_floor(policy.max_window)));
  require_range<Duration>(policy.lease, wire::kShortestLease, wire::kLongestLease,
                          {"aggregation", "lease"}, format_duration);
  require_range<Duration>(policy.longest_lease(), policy.lease, wire::kLongestLease,
                          {"aggregation", "max_lease"}, format_duration);
  const uint64_t least = uint64_t{kMinWindow} * wire::slot_bytes(policy.max_chunk_bytes);
  const std::string too_little =
      fmt::format("must be at least {}, for one job", format_bytes(least));
  require(policy.job_memory_bytes >= least, {"aggregation", "job_memory"}, too_little);

  require_at_most(policy.tenants.size(), kMaxTenants, {"tenants"}, "tenants");
  for (auto tenant = policy.tenants.begin(); tenant != policy.tenants.end(); ++tenant) {
    const Setting setting = {"tenants", tenant->name};
    require_name(tenant->name, setting);
    require_token(tenant->token, setting);
    require(tenant->memory_bytes == 0 || tenant->memory_bytes >= least,
            {"tenants", tenant->name, "memory"}, too_little);
    const auto first = std::ranges::find(policy.tenants, tenant->token, &jobs::Tenant::token);
    require(first == tenant, setting,
            fmt::format("has {} {}, so their ranks cannot be told apart",
                        tenant->token.empty() ? "no token, like" : "the same token as",
                        quote(first->name)));
  }
}

void resolve_management(Management& management, const std::string& name) {
  if (management.socket) {
    if (management.socket->empty()) management.socket = default_management_socket(name);
    require_socket_path(*management.socket, {"management", "socket"});
  }
  require_token(management.token, {"management", "token"});
  if (management.listen && management.token.empty()) {
    constexpr wire::Prefix kLoopbackNetwork{{0x7f000000}, 8};
    require(kLoopbackNetwork.contains(management.listen->address), {"management", "listen"},
            "an address other than loopback needs a 'token' or 'token_file'");
  }
}

}  // namespace

SettingError::SettingError(Setting where, std::string why)
    : Error(fmt::format("{}: {}", fmt::join(where, "."), why)),
      setting(std::move(where)),
      cause(std::move(why)) {}

void require_at_most(size_t count, size_t max, const Setting& setting, std::string_view things) {
  require(count <= max, setting, fmt::format("more than the limit of {} {}", max, things));
}

void require_name(const std::string& name, const Setting& setting) {
  try {
    check_name(name);
  } catch (const Error& error) {
    throw SettingError(setting, error.what());
  }
}

void require_socket_path(const std::string& path, const Setting& setting) {
  constexpr size_t kMaxBytes = sizeof(sockaddr_un::sun_path) - 1;
  require(!path.empty() && path.size() <= kMaxBytes, setting,
          fmt::format("a Unix socket's path has 1 to {} bytes, and {} has {}", kMaxBytes,
                      quote(path), path.size()));
}

std::string default_management_socket(const std::string& switch_name) {
  const char* runtime = secure_getenv("XDG_RUNTIME_DIR");
  std::string folder = fmt::format("/tmp/weir-{}", geteuid());
  if (geteuid() == 0) {
    folder = "/run/weir";
  } else if (runtime != nullptr && access(runtime, W_OK | X_OK) == 0) {
    folder = fmt::format("{}/weir", runtime);
  }
  return fmt::format("{}/{}.sock", folder, switch_name);
}

SwitchConfig resolve(SwitchConfig config) {
  require_name(config.name, {"name"});
  resolve_cores(config);
  resolve_policy(config.aggregation);
  resolve_dpu(config);
  resolve_ports(config);
  require_range<Duration>(config.bridge.ageing, 100ms, 24h, {"bridge", "ageing"}, format_duration);
  require_range(config.bridge.max_macs, 8, kMaxBridgeMacs, {"bridge", "max_macs"});
  check_addresses_and_routes(config);
  resolve_management(config.management, config.name);
  require_range(config.faults.loss, 0.0, 1.0, {"faults", "loss"}, format_probability);
  require_range(config.faults.duplicate, 0.0, 1.0, {"faults", "duplicate"}, format_probability);
  require_range(config.faults.reorder, 0.0, 1.0, {"faults", "reorder"}, format_probability);
  check_telemetry(config);
  return config;
}

}  // namespace weir::config
