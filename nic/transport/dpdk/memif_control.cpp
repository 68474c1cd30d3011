#include "nic/transport/dpdk/memif_control.hpp"

#include <thread>

#include "dataplane/base/text.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {
namespace {

using namespace std::chrono_literals;

constexpr timeval kAnswerTime{.tv_sec = 10};
// The server may not have noticed yet that the port's last client has gone.
constexpr Duration kBusyRetryTime = 1s;

std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace

MemifControl::MemifControl(const MemifAddress& address) : address_(address) {
  const auto give_up = std::chrono::steady_clock::now() + kBusyRetryTime;
  while (true) {
    connect();
    const auto refusal = exchange(wire::bytes_of(memif::Init{.id = address.id}), -1);
    if (!refusal) return;
    const bool is_busy = refusal->find(memif::kPortBusy) != std::string::npos;
    if (!is_busy) fail(*refusal);
    if (std::chrono::steady_clock::now() >= give_up) fail("another process uses that port");
    std::this_thread::sleep_for(2ms);
  }
}

// Shut the socket down, because a child that is about to exec may still hold it open.
MemifControl::~MemifControl() { shutdown(descriptor(), SHUT_RDWR); }

void MemifControl::connect() {
  const auto name = memif::unix_address(address_.socket);
  if (!name) fail("the path is too long for a socket");
  socket_.emplace(Descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)));
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(descriptor(), SOL_SOCKET, option, &kAnswerTime, sizeof kAnswerTime);
  }
  if (::connect(descriptor(), reinterpret_cast<const sockaddr*>(&*name), sizeof *name) != 0) {
    fail(last_system_error() + "; is the switch running?");
  }
  if (const auto refusal = await_answer()) fail(*refusal);
}

std::optional<std::string> MemifControl::exchange(wire::Bytes message, int descriptor) {
  if (!memif::send_message(**socket_, message, descriptor)) return last_system_error();
  return await_answer();
}

std::optional<std::string> MemifControl::await_answer() {
  memif::Message answer{};
  Descriptor unused;
  const ssize_t size = memif::receive_message(**socket_, answer, unused);
  if (size < 0) return errno == EAGAIN ? "the switch does not answer" : last_system_error();
  if (size == 0) return "the switch hung up";
  const auto disconnect = wire::load<memif::Disconnect>(answer.data());
  if (disconnect.type == memif::Type::kDisconnect)
    return "the switch said: " + disconnect.reason.str();
  return std::nullopt;
}

void MemifControl::fail(const std::string& reason) const {
  throw Error(WEIR_ERR_TRANSPORT,
              fmt::format("memif port {} at {}: {}", address_.id, address_.socket, reason));
}

}  // namespace weir::host
