// What `weir submit` asks of the agents.
#pragma once

#include <functional>
#include <map>

#include "ctrl/place/service/envelope.hpp"
#include "dataplane/socket/udp_socket.hpp"

namespace weir::place {

struct Listing {
  // Sorted by name. A job whose origin is silent is listed as kLeased, if an owner answers.
  std::vector<JobView> jobs;
  std::vector<AgentId> answering;
  std::vector<AgentId> silent;
};

// Each call throws Error if the agents that it needs do not answer.
class Client {
 public:
  explicit Client(const Cluster& cluster);

  // Asks every agent for the jobs of that name, or for all jobs if the name is empty.
  Listing list(const std::string& name);
  // Returns when the job is placed or has ended, or has been tried and `wait` is over. An existing
  // job of that name is waited for, or renewed. `waits` is called with each new reason for waiting.
  JobView submit(Submit spec, std::optional<AgentId> agent, Duration wait,
                 const std::function<void(const JobView&)>& waits);
  // Returns the agents that did not answer.
  std::vector<AgentId> release(const std::string& name);

 private:
  // Repeats the requests until the timeout, and returns the answers that came.
  std::map<AgentId, Jobs> call(std::map<AgentId, Message> requests, Duration timeout);
  JobView call_origin(AgentId origin, const Message& request);
  JobView renew(const JobView& job, Duration term);

  const Cluster& cluster_;
  Authenticator authenticator_;
  UdpSocket socket_;
};

}  // namespace weir::place
