// A running switch: its cores, its control thread, and all that management can ask of it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ctrl/api/tree_views.hpp"
#include "ctrl/config/switch_config.hpp"
#include "ctrl/jobs/job_view.hpp"
#include "ctrl/switch/views.hpp"

namespace weir {

namespace pipeline {
class Pools;
class Port;
}  // namespace pipeline

// Makes every port in place of what the config names, as a benchmark's load generator does.
using PortMaker =
    std::function<std::unique_ptr<pipeline::Port>(uint16_t id, const pipeline::Pools& pools)>;

// DPDK starts once in a process, with the needs of the first switch. It logs through spdlog's
// default logger, and leaves the caller's CPU affinity and signals alone.
//
// Any thread may call any method. A change that is rejected throws std::invalid_argument with the
// cause, or std::runtime_error where a device or the system refused, and changes nothing.
class Switch {
 public:
  // Resolves the config and returns once the switch forwards. Throws with the cause and remedy.
  // DPDK's telemetry socket is there if config.management.telemetry is set.
  explicit Switch(config::SwitchConfig config, const std::vector<std::string>& eal_arguments = {},
                  const PortMaker& make_port = {});
  // Tells the running jobs that the switch is stopping, ends its threads and removes its sockets.
  ~Switch();

  // Makes wait() return, and no more. A signal handler may call it.
  void request_stop() noexcept;
  // Returns after request_stop(), or once a drain has seen the last job leave.
  void wait() const;
  // Readable from the moment that wait() would return, for poll(). Do not read it.
  int stop_descriptor() const;

  // Resolved, with the changes made since the start and the UDP ports that were picked.
  config::SwitchConfig config() const;
  // The UDP port of lane 0 on a port.
  uint16_t udp_port(uint16_t port) const;
  Duration uptime() const;

  // Returns once the control plane and every core have shown that they still run.
  void await_progress() const;

  // While it is off, no port is read.
  void set_forwarding(bool on);
  bool is_forwarding() const;

  std::vector<PortView> ports() const;
  PortStats port_stats(uint16_t port) const;
  // The driver's own counters, and the port's drops by name.
  std::vector<NamedCount> port_xstats(uint16_t port) const;
  // Also clears that port's drops and the counters of its queue.
  void clear_port_stats(uint16_t port);
  void set_mtu(uint16_t port, uint32_t mtu);

  std::vector<QueueView> queues() const;
  // Zeros stand for defaults, as in the file.
  void set_queue(uint16_t port, const config::Queue& queue);

  // Every reason, zeros too, over all ports.
  std::vector<NamedCount> drops() const;
  // What the switch did besides: packets steered, flooded, duplicated on purpose and so on.
  std::vector<NamedCount> events() const;
  // Clears both.
  void clear_drops();
  std::vector<CoreView> cores() const;
  MemoryView memory() const;

  std::vector<MacView> macs() const;
  void add_mac(uint16_t vlan, const wire::Mac& mac, uint16_t port);  // Static.
  void delete_mac(uint16_t vlan, const wire::Mac& mac);
  void flush_macs();  // Those that were learned.

  std::vector<RouteView> routes() const;
  void add_route(const config::Route& route);  // Replaces a route to the same prefix.
  void delete_route(const wire::Prefix& to);

  std::vector<NeighbourView> neighbours() const;
  void add_neighbour(wire::Ipv4 address, const wire::Mac& mac);  // Static.
  void delete_neighbour(wire::Ipv4 address);

  std::vector<jobs::JobView> jobs() const;
  jobs::Totals totals() const;
  void abort_job(uint32_t id, const std::string& reason);
  // Admits no more jobs, and requests a stop when the last has left.
  void drain();
  bool is_draining() const;

  // For a controller.
  AggregatorView aggregator() const;
  std::vector<TreeView> trees() const;
  jobs::Installed install_tree(const jobs::Installation& installation);
  bool remove_tree(uint64_t key);  // False if there is none.
  // Replaces those of the tree with this key, which need not aggregate here.
  void set_pins(uint64_t key, const std::vector<Pin>& pins);

  // One capture at a time, of frames in both directions.
  void start_capture(const CaptureRequest& request);
  // Closes the file, if a capture is still running, and returns how it went.
  CaptureView stop_capture();
  CaptureView capture() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace weir
