// A lab that is up.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/weir/lab/layout.hpp"
#include "tools/weir/lab/state_directory.hpp"
#include "tools/weir/launch/program.hpp"

namespace weir::lab {

struct LinkState {
  uint64_t rate_bps = 0;
  bool up = true;
};

class Lab {
 public:
  // Throws if the lab is not up.
  explicit Lab(StateDirectory state);

  const StateDirectory& state() const { return state_; }
  const Layout& layout() const { return layout_; }
  LinkState link_state(uint32_t link) const;

  bool has_controller() const;
  // The name of a node or of the controller, as the lab spells it. Throws if there is none.
  std::string resolve_name(const std::string& name) const;

  launch::Program program_on(const std::string& node,
                             const std::vector<std::string>& command) const;
  std::vector<launch::Program> ranks(const Fabric::Job& job,
                                     const std::vector<std::string>& command) const;

  // Changes both directions of every link between the two.
  void change_links(NodeId a, NodeId b, std::optional<uint64_t> rate_bps,
                    std::optional<bool> up) const;
  // Kills the node's processes. Links stay up, as after a crash. A DPU's bridge gets its ports
  // back.
  void kill(const std::string& node) const;

 private:
  void set_rate(NodeId id, uint32_t link, uint64_t rate_bps) const;

  StateDirectory state_;
  Layout layout_;
};

}  // namespace weir::lab
