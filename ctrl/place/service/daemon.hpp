// An agent with its socket, its clock, its state file and the switches' telemetry.
#pragma once

#include <set>

#include "ctrl/place/service/envelope.hpp"
#include "ctrl/place/service/state_file.hpp"
#include "ctrl/place/service/switch_poller.hpp"
#include "dataplane/socket/udp_socket.hpp"

namespace weir::place {

class Daemon {
 public:
  Daemon(const Cluster& cluster, AgentId self, const std::filesystem::path& state_folder,
         Duration round);
  // Out of line, or the unoptimised caller's copies of the messages' destructors win at link time
  // and slow the replay.
  ~Daemon();

  std::string describe() const;
  // Returns when `stop` is readable. Throws if saving fails, since no more leases may be granted.
  void serve(int stop);

 private:
  using Reply = std::pair<wire::Path, Envelope>;

  Time now() const { return std::chrono::steady_clock::now() + clock_offset_; }
  void receive(std::vector<Reply>& replies);
  void send(const Outgoing& outgoing);
  void log_events();

  const Cluster& cluster_;
  AgentId self_;
  // The clock starts at the time of day, so that saved times stay valid, and never steps.
  Duration clock_offset_;
  Authenticator authenticator_;
  std::vector<wire::Endpoint> endpoints_;
  UdpSocket socket_;  // Bound before the state file is opened, to keep a second agent out.
  StateFile state_;
  Agent agent_;
  SwitchPoller poller_;
  std::map<std::string, Time> last_refusals_;  // By cause, without the details after its colon.
  std::set<JobId> logged_as_waiting_;
};

}  // namespace weir::place
