#include "ctrl/controller/remote_switches.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "ctrl/api/tree_json.hpp"
#include "ctrl/http/json.hpp"
#include "dataplane/base/text.hpp"

namespace weir::controller {
namespace {

using namespace std::chrono_literals;

constexpr auto kPollInterval = 500ms;
constexpr auto kTimeout = 2s;

}  // namespace

RemoteSwitches::RemoteSwitches(const Fabric& fabric)
    : fabric_(fabric), reports_(fabric.nodes.size()) {
  for (NodeId node = 0; node < fabric.nodes.size(); ++node) {
    const std::string& address = fabric.nodes[node].management;
    if (address.empty()) continue;
    remotes_.emplace(node,
                     Remote{api::Client(address, fabric.controller.management.token, kTimeout)});
  }
  for (const auto& entry : remotes_) {
    watchers_.emplace_back(
        [this, node = entry.first](const std::stop_token& stop) { watch(node, stop); });
  }
}

void RemoteSwitches::watch(NodeId node, const std::stop_token& stop) {
  Remote& remote = remotes_.at(node);
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const uint64_t round = round_;
    lock.unlock();
    SwitchReport report;
    try {
      report.view = std::make_shared<AggregatorView>(
          api::parse_aggregator(remote.client.call({"GET", "/v1/aggregator"})));
    } catch (const std::exception& error) {
      report.error = error.what();
      report.is_unreachable = dynamic_cast<const api::NoAnswer*>(&error) != nullptr;
    }
    lock.lock();
    reports_[node] = std::move(report);
    remote.round_answered = round;
    answered_.notify_all();
    asked_.wait_for(lock, stop, kPollInterval, [&] { return round_ != round; });
  }
}

FabricState RemoteSwitches::state() {
  const std::lock_guard lock(mutex_);
  return {fabric_, reports_};
}

FabricState RemoteSwitches::fresh_state() {
  std::unique_lock lock(mutex_);
  const uint64_t round = ++round_;
  asked_.notify_all();
  answered_.wait(lock, [&] {
    return std::ranges::all_of(remotes_, [&](const auto& entry) {
      const uint64_t answered = entry.second.round_answered;
      return answered >= round || (answered != 0 && !reports_[entry.first].view);
    });
  });
  return {fabric_, reports_};
}

std::string RemoteSwitches::call(NodeId node, const api::Request& request) const {
  try {
    return remotes_.at(node).client.call(request);
  } catch (const std::exception& error) {
    throw std::runtime_error(
        fmt::format("switch '{}': {}", fabric_.nodes[node].name, error.what()));
  }
}

std::vector<TreeView> RemoteSwitches::trees(NodeId node) {
  return api::parse_trees(call(node, {"GET", "/v1/trees"}));
}

jobs::Installed RemoteSwitches::install(NodeId node, const jobs::Installation& installation) {
  return api::parse_installed(call(node, {"POST", "/v1/trees", api::to_body(installation)}));
}

void RemoteSwitches::remove(NodeId node, uint64_t key) {
  call(node, {"DELETE", fmt::format("/v1/trees/{}", key)});
}

void RemoteSwitches::set_pins(NodeId node, uint64_t key, const std::vector<Pin>& pins) {
  call(node, {"PUT", fmt::format("/v1/pins/{}", key), api::to_body(pins)});
}

std::string RemoteSwitches::overviews() {
  const FabricState known = state();
  api::Json all = api::Json::object();
  for (const auto& [node, remote] : remotes_) {
    if (known.is_silent(node)) continue;
    try {
      all[known.name(node)] = api::parse_answer(remote.client.call({"GET", "/v1/overview"}));
    } catch (const std::exception&) {
      continue;  // The switch's polling thread will report it as silent, with the reason.
    }
  }
  return api::to_body(api::Json{{"switches", std::move(all)}});
}

}  // namespace weir::controller
