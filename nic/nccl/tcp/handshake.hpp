// Opens TCP connections without blocking. Each begins with its listener's secret and an index.
#pragma once

#include <deque>
#include <optional>

#include "dataplane/base/descriptor.hpp"
#include "nic/nccl/tcp/interfaces.hpp"

namespace weir::nccl {

// What a peer needs to reach a listener. NCCL carries it there.
struct Invitation {
  Address address;
  uint64_t secret;
};

struct Greeting {
  uint64_t secret;
  uint64_t index;
};

uint64_t random_word();

class Listener {
 public:
  struct Guest {
    Descriptor socket;
    uint64_t index;
  };

  explicit Listener(const Interface& interface);

  const Invitation& invitation() const { return invitation_; }
  // The next connection that has shown the secret, if there is one. Others are closed.
  std::optional<Guest> accept();

 private:
  struct Stranger {
    Descriptor socket;
    Greeting greeting{};
    size_t received = 0;
  };

  // Closes the socket if it has ended or has the wrong secret.
  bool has_greeted(Stranger& stranger) const;

  Invitation invitation_;
  Descriptor socket_;
  std::deque<Stranger> strangers_;
};

class Dialer {
 public:
  Dialer(const Invitation& invitation, uint64_t index);

  // Throws if the connection has failed. The listener need not have accepted it yet.
  bool is_connected();
  Descriptor take() { return std::move(socket_); }

 private:
  [[noreturn]] void fail() const;

  Address peer_;
  Greeting greeting_;
  size_t sent_ = 0;
  Descriptor socket_;
};

}  // namespace weir::nccl
