#include "ctrl/place/service/daemon.hpp"

#include <poll.h>

#include "dataplane/base/secret.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::place {
namespace {

using namespace std::chrono_literals;

constexpr size_t kBurst = 256;
constexpr Duration kLongestNap = 250ms;  // Telemetry waits no longer.
constexpr Duration kBetweenRefusals = 10s;
// Every agent hears every reading, so in a large cluster each is sent less often.
constexpr Duration kRefreshPerAgent = 10ms;

std::vector<wire::Endpoint> all_endpoints(const Cluster& cluster) {
  std::vector<wire::Endpoint> endpoints;
  for (AgentId agent = 0; agent < cluster.agents(); ++agent) {
    endpoints.push_back(endpoint_of(cluster, agent));
  }
  return endpoints;
}

Pace pace_for(const Cluster& cluster, Duration round) {
  Pace pace{.round = round};
  pace.refresh = std::max({pace.refresh, kRefreshPerAgent * static_cast<int>(cluster.agents()),
                           round * cluster.diameter()});
  pace.patience = std::max(pace.patience, 20 * round);
  pace.hold = std::max(pace.hold, 5 * pace.patience);
  return pace;
}

}  // namespace

Daemon::Daemon(const Cluster& cluster, AgentId self, const std::filesystem::path& state_folder,
               Duration round, Log log)
    : cluster_(cluster),
      self_(self),
      log_(std::move(log)),
      clock_offset_(time_of_day() - std::chrono::steady_clock::now()),
      seal_(cluster),
      endpoints_(all_endpoints(cluster)),
      socket_(endpoints_[self]),
      state_(state_folder, cluster, self),
      agent_(cluster, self, pace_for(cluster, round), random_secret(), state_.load(now()), now()),
      watcher_(cluster, self, log_) {
  state_.save(agent_.saved());
}

std::string Daemon::describe() const {
  return fmt::format("UDP {}, with {} leases and {} jobs in {}",
                     wire::to_string(socket_.endpoint()), agent_.ledger().leases().size(),
                     agent_.desk().jobs().size(), state_.path().string());
}

void Daemon::serve(int stop) {
  std::array<pollfd, 2> sources{{{socket_.descriptor(), POLLIN, 0}, {stop, POLLIN, 0}}};
  while (sources[1].revents == 0) {
    std::vector<Reply> replies;
    receive(replies);
    for (const auto& [resource, used] : watcher_.take()) agent_.observe(resource, used, now());
    Outbox out;
    if (agent_.flush(now(), out)) state_.save(agent_.saved());
    for (const Letter& letter : out) send(letter);
    for (const auto& [path, reply] : replies) socket_.send(path, seal_.close(reply, time_of_day()));
    log_events();
    const Duration nap = std::clamp(agent_.deadline() - now(), Duration{}, kLongestNap);
    poll(sources.data(), sources.size(), std::chrono::ceil<std::chrono::milliseconds>(nap).count());
  }
}

void Daemon::receive(std::vector<Reply>& replies) {
  wire::Path path;
  for (size_t count = 0; count < kBurst; ++count) {
    const std::optional<wire::Bytes> datagram = socket_.receive(path);
    if (!datagram) return;
    const auto opened = seal_.open(*datagram, self_, time_of_day());
    if (const auto* cause = std::get_if<std::string_view>(&opened)) {
      if (Time& last = last_refusals_[*cause]; now() - last >= kBetweenRefusals) {
        last = now();
        log_(fmt::format("dropped a datagram from {}: {}", wire::to_string(path.remote), *cause));
      }
    } else if (const auto& envelope = std::get<Envelope>(opened); envelope.from == kClient) {
      Jobs answer = agent_.serve(envelope.message, now());
      replies.emplace_back(path, Envelope{self_, kClient, envelope.nonce, std::move(answer)});
    } else {
      agent_.receive(envelope.from, envelope.message, now());
    }
  }
}

void Daemon::send(const Letter& letter) {
  const std::vector<AgentId> one{letter.to};
  for (const AgentId to : letter.to == kNeighbours ? cluster_.neighbours(self_) : one) {
    socket_.send({.local_address = endpoints_[self_].address, .remote = endpoints_[to]},
                 seal_.close({self_, to, 0, letter.message}, time_of_day()));
  }
}

void Daemon::log_events() {
  for (const Event& event : agent_.take_events()) {
    const std::string subject = fmt::format("job '{}' ", event.name);
    if (event.kind == Event::Kind::kFailed) {
      // It is tried every second, so only its first failure is logged.
      if (logged_as_waiting_.insert(event.job).second) {
        log_(subject + "waits: " + event.reason);
      }
      continue;
    }
    logged_as_waiting_.erase(event.job);
    log_(subject + (event.kind == Event::Kind::kPlaced ? "is placed" : "ends: " + event.reason));
  }
}

}  // namespace weir::place
