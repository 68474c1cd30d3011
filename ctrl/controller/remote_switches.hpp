// Switches behind their management APIs.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "ctrl/controller/switches.hpp"
#include "ctrl/http/client.hpp"

namespace weir::controller {

// Each switch has a thread that polls it, so that one that hangs holds up no other.
class RemoteSwitches final : public Switches {
 public:
  // The fabric must outlive this. Throws std::invalid_argument for a malformed endpoint.
  explicit RemoteSwitches(const Fabric& fabric);

  FabricState state() override;
  FabricState fresh_state() override;
  std::vector<TreeView> trees(NodeId node) override;
  jobs::Installed install(NodeId node, const jobs::Installation& installation) override;
  void remove(NodeId node, uint64_t key) override;
  void set_pins(NodeId node, uint64_t key, const std::vector<Pin>& pins) override;

  // The overviews of the switches that answer, as a JSON object by their names.
  std::string overviews();

 private:
  struct Remote {
    api::Client client;
    uint64_t round_answered = 0;  // 0 until its first poll has ended.
  };

  void watch(NodeId node, const std::stop_token& stop);
  std::string call(NodeId node, const api::Request& request) const;

  const Fabric& fabric_;
  std::mutex mutex_;
  std::condition_variable_any asked_;
  std::condition_variable answered_;
  uint64_t round_ = 1;
  std::map<NodeId, Remote> remotes_;
  std::vector<SwitchReport> reports_;  // By node.
  std::vector<std::jthread> watchers_;
};

}  // namespace weir::controller
