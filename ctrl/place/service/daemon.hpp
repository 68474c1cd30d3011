// An agent with its socket, its clock, its state file and the switches' telemetry.
#pragma once

#include <set>

#include "ctrl/place/service/seal.hpp"
#include "ctrl/place/service/state_file.hpp"
#include "ctrl/place/service/watcher.hpp"
#include "dataplane/socket/udp_socket.hpp"

namespace weir::place {

class Daemon {
 public:
  Daemon(const Cluster& cluster, AgentId self, const std::filesystem::path& state_folder,
         Duration round, Log log);

  std::string describe() const;
  // Returns when `stop` can be read. Throws if it cannot save: it must then promise nothing more.
  void serve(int stop);

 private:
  using Reply = std::pair<wire::Path, Envelope>;

  Time now() const { return std::chrono::steady_clock::now() + clock_offset_; }
  void receive(std::vector<Reply>& replies);
  void send(const Letter& letter);
  void log_events();

  const Cluster& cluster_;
  AgentId self_;
  Log log_;
  // Its clock starts at the time of day, for the state file's sake, and never steps.
  Duration clock_offset_;
  Seal seal_;
  std::vector<wire::Endpoint> endpoints_;
  UdpSocket socket_;  // Bound first, it keeps a second agent from the state file.
  StateFile state_;
  Agent agent_;
  Watcher watcher_;
  std::map<std::string_view, Time> last_refusals_;  // By cause.
  std::set<JobId> logged_as_waiting_;
};

}  // namespace weir::place
