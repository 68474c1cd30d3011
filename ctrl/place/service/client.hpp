// What `weir submit` asks of the agents.
#pragma once

#include <functional>
#include <map>

#include "ctrl/place/service/seal.hpp"
#include "dataplane/socket/udp_socket.hpp"

namespace weir::place {

struct Census {
  // Each once, by name. One whose origin is silent is there as kLeased, if an owner answers.
  std::vector<JobView> jobs;
  std::vector<AgentId> answering;
  std::vector<AgentId> silent;
};

// Each call throws Error if the agents that it needs do not answer.
class Client {
 public:
  explicit Client(const Cluster& cluster);

  // Asks every agent for the jobs of that name, or with none for all.
  Census census(const std::string& name);
  // Returns when the job is placed or has ended, or has been tried and `wait` is over. A job of
  // that name that exists already is waited for, or renewed. `waits` hears each new reason.
  JobView submit(Submit order, std::optional<AgentId> agent, Duration wait,
                 const std::function<void(const JobView&)>& waits);
  // Returns the agents that did not answer.
  std::vector<AgentId> release(const std::string& name);

 private:
  // The answers that come in time. Requests are repeated until then.
  std::map<AgentId, Jobs> ask(std::map<AgentId, Message> requests, Duration patience);
  JobView ask_origin(AgentId origin, const Message& request);
  JobView renew(const JobView& job, Duration term);

  const Cluster& cluster_;
  Seal seal_;
  UdpSocket socket_;
};

}  // namespace weir::place
