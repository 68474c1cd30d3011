// The RoCE checks that ask a driver or a switch.
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <weir/weir.h>

#include <chrono>
#include <cstring>
#include <memory>
#include <numeric>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/base/secret.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/control.hpp"
#include "tools/weir/doctor/roce.hpp"

namespace weir::doctor {

Adapter ask_ethtool(const std::string& interface) {
  const Descriptor any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const auto ask = [&](void* question) {
    ifreq request{};
    interface.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_data = static_cast<char*>(question);
    return ioctl(any.get(), SIOCETHTOOL, &request) == 0;
  };
  Adapter adapter;
  ethtool_pauseparam pause{.cmd = ETHTOOL_GPAUSEPARAM};
  if (ask(&pause)) adapter.pauses = pause.rx_pause != 0 || pause.tx_pause != 0;

  ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
  if (!ask(&driver)) return adapter;
  // Leave spare room: the kernel writes every counter, and a change of queues can add some.
  const size_t room = 2 * size_t{driver.n_stats} + 1024;
  std::vector<char> names(sizeof(ethtool_gstrings) + room * ETH_GSTRING_LEN);
  std::vector<char> values(sizeof(ethtool_stats) + room * sizeof(uint64_t));
  wire::store(names.data(), std::array<uint32_t, 2>{ETHTOOL_GSTRINGS, ETH_SS_STATS});
  wire::store(values.data(), uint32_t{ETHTOOL_GSTATS});
  if (!ask(names.data()) || !ask(values.data())) return adapter;
  for (size_t index = 0; index < driver.n_stats; ++index) {
    const char* const name = &names[sizeof(ethtool_gstrings) + index * ETH_GSTRING_LEN];
    adapter.counters[{name, strnlen(name, ETH_GSTRING_LEN)}] =
        wire::load<uint64_t>(&values[sizeof(ethtool_stats) + index * sizeof(uint64_t)]);
  }
  return adapter;
}

Finding check_roce_exchange(const wire::HostPort& target) {
  const std::string where = fmt::format("{}:{}", target.host, target.port);
  const std::string job = fmt::format("doctor-{}", random_secret());
  weir_options options = WEIR_OPTIONS_INIT;
  options.switches = where.c_str();
  options.transport = "verbs";
  options.timeout = 10;
  options.rank_trees = "off";
  weir_comm* joined = nullptr;
  if (weir_comm_init_rank(&joined, 1, job.c_str(), 0, &options) != WEIR_OK) {
    return {Level::kFailure, "exchange", weir_last_error(),
            "mend the findings above; check WEIR_IB_HCA, WEIR_IB_GID_INDEX and WEIR_TOKEN"};
  }
  const std::unique_ptr<weir_comm, decltype(&weir_comm_destroy)> comm(joined, weir_comm_destroy);

  std::vector<int32_t> sent(1 << 14);
  std::vector<int32_t> summed(sent.size());
  std::iota(sent.begin(), sent.end(), 1);
  const Time start = std::chrono::steady_clock::now();
  if (weir_allreduce(joined, sent.data(), summed.data(), sent.size(), WEIR_I32, WEIR_SUM) !=
      WEIR_OK) {
    return {Level::kFailure, "exchange",
            fmt::format("only short packets pass: {}", weir_last_error()),
            "give every hop the MTU of this machine's interface"};
  }
  const Duration span = std::chrono::steady_clock::now() - start;
  if (summed != sent) {
    return {Level::kFailure, "exchange", "what came back from " + where + " is not what was sent",
            "report this, with a capture from the switch"};
  }
  return {
      Level::kOk, "exchange",
      fmt::format("{} KiB went to {} and back by RDMA in {} us",
                  sent.size() * sizeof(int32_t) >> 10, where, span / std::chrono::microseconds(1))};
}

}  // namespace weir::doctor
