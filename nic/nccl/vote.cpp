#include "nic/nccl/vote.hpp"

#include <sys/socket.h>

#include <list>
#include <thread>

#include "dataplane/base/printable.hpp"
#include "nic/nccl/log.hpp"
#include "nic/nccl/tcp/stream.hpp"

namespace weir::nccl {
namespace {

// An outcome on its way in.
class Ballot {
 public:
  explicit Ballot(Descriptor socket) : stream_(std::move(socket), Direction::kReceive) {
    stream_.post(std::as_writable_bytes(std::span(&outcome_, 1)));
  }

  // Throws if it never will.
  bool has_come() {
    stream_.pump();
    stream_.check(1);
    return stream_.has_done(1);
  }
  const Outcome& outcome() const { return outcome_; }
  // A new socket's buffer takes it whole. If the peer has gone, has_come() says so.
  void send_back(const Outcome& own) const {
    send(stream_.descriptor(), &own, sizeof own, MSG_NOSIGNAL);
  }

 private:
  Outcome outcome_;
  Stream stream_;
};

template <typename Condition>
void await(Duration patience, std::string_view what, Condition is_met) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!is_met()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw Failure(Result::kRemoteError, "waited {} in vain for {}", in_seconds(patience), what);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

// A timeout is mostly the effect of another host's failure, so any other failure says more.
Outcome more_telling(const Outcome& one, const Outcome& other) {
  const auto weight = [](weir_status status) {
    return status == WEIR_OK ? 0 : status == WEIR_ERR_TIMEOUT ? 1 : 2;
  };
  return weight(other.status) > weight(one.status) ? other : one;
}

}  // namespace

Outcome Outcome::failure(weir_status status, int host, std::string_view reason) {
  Outcome outcome{status, host};
  reason.copy(outcome.reason.data(), outcome.reason.size());
  return outcome;
}

std::string Outcome::text() const {
  const std::string_view all(reason.data(), reason.size());
  return fmt::format("host {}: {}", host, as_text(all.substr(0, all.find('\0'))));
}

Outcome count_votes(Listener& listener, int hosts, const Outcome& own, Duration patience) {
  Outcome verdict = own;
  std::list<Ballot> ballots;
  try {
    await(patience, "all hosts to say whether they have joined", [&] {
      while (auto guest = listener.accept()) ballots.emplace_back(std::move(guest->socket));
      int votes = 1;
      for (Ballot& ballot : ballots) {
        if (!ballot.has_come()) continue;
        ++votes;
        verdict = more_telling(verdict, ballot.outcome());
      }
      return votes == hosts;
    });
  } catch (const std::exception& error) {
    verdict = more_telling(verdict, Outcome::failure(WEIR_ERR_TIMEOUT, own.host, error.what()));
  }
  for (const Ballot& ballot : ballots) ballot.send_back(verdict);
  return verdict;
}

Voter::Voter(const Invitation& counter, int host, Duration patience)
    : dialer_(counter, static_cast<uint64_t>(host)), patience_(patience) {
  await(patience, "a connection to the first host", [&] { return dialer_.is_connected(); });
}

Outcome Voter::cast(const Outcome& own) {
  try {
    Ballot verdict(dialer_.take());
    if (!verdict.has_come()) verdict.send_back(own);
    // Outlast the counter, so that it cannot still say yes after this host has given up.
    await(2 * patience_, "the first host's verdict", [&] { return verdict.has_come(); });
    return more_telling(own, verdict.outcome());
  } catch (const std::exception& error) {
    return more_telling(own, Outcome::failure(WEIR_ERR_TIMEOUT, own.host, error.what()));
  }
}

}  // namespace weir::nccl
