#include "ctrl/place/service/daemon.hpp"

#include <poll.h>

#include "ctrl/log/log.hpp"
#include "dataplane/base/secret.hpp"
#include "dataplane/base/text.hpp"

namespace weir::place {
namespace {

using namespace std::chrono_literals;

constexpr size_t kBurst = 256;
constexpr Duration kLongestSleep = 250ms;  // Bounds the delay of measurements.
constexpr Duration kBetweenRefusals = 10s;
// Every agent hears every reading, so in a large cluster each is sent less often.
constexpr Duration kRefreshPerAgent = 10ms;

Timing timing_for(const Cluster& cluster, Duration round) {
  Timing timing{.round = round};
  timing.refresh = std::max({timing.refresh, kRefreshPerAgent * static_cast<int>(cluster.agents()),
                             round * cluster.diameter()});
  timing.timeout = std::max(timing.timeout, 20 * round);
  timing.hold = std::max(timing.hold, 5 * timing.timeout);
  return timing;
}

}  // namespace

Daemon::Daemon(const Cluster& cluster, AgentId self, const std::filesystem::path& state_folder,
               Duration round)
    : cluster_(cluster),
      self_(self),
      clock_offset_(time_of_day() - std::chrono::steady_clock::now()),
      authenticator_(cluster),
      socket_(cluster.endpoint(self)),
      state_(state_folder, cluster, self),
      agent_(cluster, self, timing_for(cluster, round), random_secret(), state_.load(now()), now()),
      poller_(cluster, self) {
  for (AgentId agent = 0; agent < cluster.agents(); ++agent) {
    endpoints_.push_back(cluster.endpoint(agent));
  }
  state_.save(agent_.saved());
}

Daemon::~Daemon() = default;

std::string Daemon::describe() const {
  return fmt::format("UDP {}, with {} leases and {} jobs in {}",
                     wire::to_string(socket_.endpoint()), agent_.lease_table().leases().size(),
                     agent_.origin().jobs().size(), state_.path().string());
}

void Daemon::serve(int stop) {
  std::array<pollfd, 2> sources{{{socket_.descriptor(), POLLIN, 0}, {stop, POLLIN, 0}}};
  while (sources[1].revents == 0) {
    std::vector<Reply> replies;
    receive(replies);
    for (const auto& [resource, used] : poller_.take()) agent_.observe(resource, used, now());
    Outbox out;
    if (agent_.flush(now(), out)) state_.save(agent_.saved());
    for (const Outgoing& outgoing : out) send(outgoing);
    for (const auto& [path, reply] : replies)
      socket_.send(path, authenticator_.sign(reply, time_of_day()));
    log_events();
    const Duration sleep = std::clamp(agent_.deadline() - now(), Duration{}, kLongestSleep);
    poll(sources.data(), sources.size(),
         std::chrono::ceil<std::chrono::milliseconds>(sleep).count());
  }
}

void Daemon::receive(std::vector<Reply>& replies) {
  wire::Path path;
  for (size_t count = 0; count < kBurst; ++count) {
    const std::optional<wire::Bytes> datagram = socket_.receive(path);
    if (!datagram) return;
    const auto opened = authenticator_.verify(*datagram, self_, time_of_day());
    if (const auto* cause = std::get_if<std::string>(&opened)) {
      const std::string kind = cause->substr(0, cause->find(':'));
      if (Time& last = last_refusals_[kind]; now() - last >= kBetweenRefusals) {
        last = now();
        log_info(
            fmt::format("dropped a datagram from {}: {}", wire::to_string(path.remote), *cause));
      }
    } else if (const auto& envelope = std::get<Envelope>(opened); envelope.from == kClient) {
      Jobs answer = agent_.serve(envelope.message, now());
      replies.emplace_back(path, Envelope{self_, kClient, envelope.nonce, std::move(answer)});
    } else {
      agent_.receive(envelope.from, envelope.message, now());
    }
  }
}

void Daemon::send(const Outgoing& outgoing) {
  const std::vector<AgentId> one{outgoing.to};
  for (const AgentId to : outgoing.to == kNeighbours ? cluster_.neighbours(self_) : one) {
    socket_.send({.local_address = endpoints_[self_].address, .remote = endpoints_[to]},
                 authenticator_.sign({self_, to, 0, outgoing.message}, time_of_day()));
  }
}

void Daemon::log_events() {
  for (const Event& event : agent_.take_events()) {
    const std::string subject = fmt::format("job '{}' ", event.name);
    if (event.kind == Event::Kind::kFailed) {
      // A waiting job is tried every second, so log only its first failure.
      if (logged_as_waiting_.insert(event.job).second) {
        log_info(subject + "waits: " + event.reason);
      }
      continue;
    }
    logged_as_waiting_.erase(event.job);
    log_info(subject +
             (event.kind == Event::Kind::kPlaced ? "is placed" : "ends: " + event.reason));
  }
}

}  // namespace weir::place
