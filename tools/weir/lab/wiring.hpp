// The kernel's side of a lab: links, bridges, addresses, routes and shapers.
#pragma once

#include <cstdint>
#include <string>

#include "tools/weir/lab/layout.hpp"

namespace weir::lab {

class Wiring {
 public:
  Wiring(std::string lab, const Layout& layout) : lab_(std::move(lab)), layout_(layout) {}

  // Building takes each of these steps for every node before the next.
  void add_namespace(NodeId id) const;
  void add_links(NodeId id) const;
  void configure(NodeId id) const;
  // The kernel may take a second to report a new link as running.
  void await_links(NodeId id) const;

  // Sets the kernel's shaper. Switches bypass it, and shape in their own queues.
  void set_rate(NodeId id, const Layout::Interface& interface, uint64_t rate_bps) const;
  void set_up(NodeId id, const Layout::Interface& interface, bool up) const;
  void stop_bridge(NodeId id) const;

 private:
  std::string path(NodeId id) const;
  void add_delayed_link(uint32_t index) const;
  void tune_kernel(NodeId id) const;
  std::string bring_up(NodeId id, const Layout::Interface& interface) const;
  std::string shape(const Layout::Interface& interface, uint64_t rate_bps) const;

  std::string lab_;
  const Layout& layout_;
};

}  // namespace weir::lab
