#include "ctrl/place/service/client.hpp"

#include <poll.h>

#include <thread>

#include "dataplane/base/secret.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/base/time.hpp"

namespace weir::place {
namespace {

using namespace std::chrono_literals;
using State = JobView::State;

constexpr Duration kRepeat = 100ms;
constexpr Duration kTimeoutForAll = 1s;
constexpr Duration kTimeoutForOne = 5s;
constexpr Duration kFirstPause = 20ms;
constexpr Duration kLongestPause = 500ms;

std::string about(const Cluster& cluster, AgentId agent) {
  return fmt::format("agent '{}' at {}", cluster.name(agent),
                     wire::to_string(cluster.endpoint(agent)));
}

}  // namespace

Client::Client(const Cluster& cluster) : cluster_(cluster), authenticator_(cluster), socket_({}) {}

std::map<AgentId, Jobs> Client::call(std::map<AgentId, Message> requests, Duration timeout) {
  const uint64_t nonce = random_secret();
  const Time give_up = Clock::now() + timeout;
  std::map<AgentId, Jobs> answers;
  for (Time repeat{}; !requests.empty() && Clock::now() < give_up;) {
    if (Clock::now() >= repeat) {
      repeat = Clock::now() + kRepeat;
      for (const auto& [agent, request] : requests) {
        socket_.send({.remote = cluster_.endpoint(agent)},
                     authenticator_.sign({kClient, agent, nonce, request}, time_of_day()));
      }
    }
    pollfd source{socket_.descriptor(), POLLIN, 0};
    const Duration sleep = std::max(repeat - Clock::now(), Duration{});
    poll(&source, 1, std::chrono::ceil<std::chrono::milliseconds>(sleep).count());
    wire::Path path;
    for (size_t left = 2 * cluster_.agents(); left != 0; --left) {
      const std::optional<wire::Bytes> datagram = socket_.receive(path);
      if (!datagram) break;
      auto opened = authenticator_.verify(*datagram, kClient, time_of_day());
      auto* const envelope = std::get_if<Envelope>(&opened);
      if (envelope == nullptr || envelope->nonce != nonce) continue;
      auto* const jobs = std::get_if<Jobs>(&envelope->message);
      if (jobs != nullptr && requests.erase(envelope->from) != 0) {
        answers[envelope->from] = std::move(*jobs);
      }
    }
  }
  return answers;
}

JobView Client::call_origin(AgentId origin, const Message& request) {
  const std::map<AgentId, Jobs> answers = call({{origin, request}}, kTimeoutForOne);
  if (answers.empty() || answers.at(origin).items.empty()) {
    throw Error(about(cluster_, origin) + " does not answer");
  }
  return answers.at(origin).items.front();
}

Listing Client::list(const std::string& name) {
  std::map<AgentId, Message> requests;
  for (AgentId agent = 0; agent < cluster_.agents(); ++agent) requests[agent] = List{name};
  std::vector<bool> is_complete(cluster_.agents());
  std::map<JobId, JobView> jobs;
  while (!requests.empty()) {
    for (const auto& [agent, page] : call(std::exchange(requests, {}), kTimeoutForAll)) {
      for (const JobView& job : page.items) {
        if (job.state != State::kLeased || !jobs.contains(job.id)) jobs[job.id] = job;
      }
      is_complete[agent] = !page.has_more || page.items.empty();
      if (!is_complete[agent]) requests[agent] = List{name, page.items.back().id};
    }
  }
  Listing listing;
  for (AgentId agent = 0; agent < cluster_.agents(); ++agent) {
    (is_complete[agent] ? listing.answering : listing.silent).push_back(agent);
  }
  if (listing.answering.empty()) {
    throw Error(
        fmt::format("no agent answers, such as {}. Are they running, with this fabric file and "
                    "token? An agent logs why it drops a request",
                    about(cluster_, 0)));
  }
  for (const auto& [id, job] : jobs) {
    // A lease that its origin does not know is about to go.
    if (job.state != State::kLeased || !is_complete[job.origin]) listing.jobs.push_back(job);
  }
  std::ranges::stable_sort(listing.jobs, {}, &JobView::name);
  return listing;
}

JobView Client::submit(Submit spec, std::optional<AgentId> agent, Duration wait,
                       const std::function<void(const JobView&)>& waits) {
  const Time give_up = Clock::now() + wait;
  const Listing known = list(spec.name);
  AgentId origin = agent.value_or(known.answering.front());
  spec.job = random_secret();
  if (!known.jobs.empty()) {
    const JobView& old = known.jobs.front();
    if (old.state == State::kLeased) {
      throw Error(fmt::format(
          "job '{}' exists, but {}, which took it, does not answer. Start that, or release the job",
          old.name, about(cluster_, old.origin)));
    }
    if (old.demand != spec.demand) {
      throw Error(fmt::format("job '{}' exists with other options; release it first", old.name));
    }
    if (old.state == State::kPlaced) return renew(old, spec.term);
    origin = old.origin;
    spec.job = old.id;
  }
  std::string last_reason;
  for (Duration pause = kFirstPause;; pause = std::min(pause * 3 / 2, kLongestPause)) {
    JobView job = call_origin(origin, spec);
    if (job.state != State::kQueued || (!job.reason.empty() && Clock::now() >= give_up)) return job;
    if (std::exchange(last_reason, job.reason) != job.reason && !job.reason.empty()) waits(job);
    std::this_thread::sleep_for(pause);
  }
}

JobView Client::renew(const JobView& job, Duration term) {
  const Renew request{job.id, random_secret(), term};
  for (;; std::this_thread::sleep_for(kFirstPause)) {
    JobView latest = call_origin(job.origin, request);
    if (latest.state != State::kPlaced) return latest;
    if (latest.renewal != request.renewal) continue;
    if (latest.reason.empty()) return latest;
    throw Error(fmt::format("job '{}' was not renewed: {}. Its term ends in {}", job.name,
                            latest.reason, in_seconds(latest.left)));
  }
}

// Every agent is told, so the owners let go even if the job's origin is dead.
std::vector<AgentId> Client::release(const std::string& name) {
  Listing known = list(name);
  if (known.jobs.empty()) {
    throw Error(fmt::format("no job is called '{}'{}", name,
                            known.silent.empty() ? "" : " at the agents that answer"));
  }
  for (const JobView& job : known.jobs) {
    std::map<AgentId, Message> requests;
    for (const AgentId agent : known.answering) requests[agent] = Release{job.id};
    const std::map<AgentId, Jobs> answers = call(requests, kTimeoutForOne);
    for (const AgentId agent : known.answering) {
      if (!answers.contains(agent)) throw Error(about(cluster_, agent) + " no longer answers");
    }
  }
  return std::move(known.silent);
}

}  // namespace weir::place
