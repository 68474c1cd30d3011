// The checks of a host that is to use the verbs transport.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "tools/weir/doctor/checks.hpp"
#include "tools/weir/doctor/finding.hpp"
#include "tools/weir/doctor/path.hpp"

namespace weir::doctor {

// An interface's state, from ethtool.
struct Adapter {
  std::optional<bool> pauses;  // Whether link-level pause frames are sent or obeyed.
  std::map<std::string, uint64_t> counters;
};
Adapter ask_ethtool(const std::string& interface);

// Checks GIDs, MTUs, locked memory, and the counters of pauses and drops.
Findings check_roce(const Machine& machine,
                    const std::function<Adapter(const std::string&)>& ask = ask_ethtool);

// Joins the switch as a job of one rank, with the environment's settings, and checks an allreduce.
Finding check_roce_exchange(const wire::HostPort& target);

}  // namespace weir::doctor
