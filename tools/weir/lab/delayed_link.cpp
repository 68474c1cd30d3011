#include "tools/weir/lab/delayed_link.hpp"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <tuple>

#include "dataplane/base/system_call.hpp"
#include "tools/weir/lab/delay_line.hpp"

namespace weir::lab {
namespace {

constexpr int kFirstTap = 3;  // The process has its TAPs as this descriptor and the next.
constexpr int kReadBurst = 32;

// A full line reads nothing. The kernel then drops frames, and counts them on the interface.
void take_frames(int tap, DelayLine& line) {
  static std::array<std::byte, 1 << 16> frame;
  for (int count = 0; count < kReadBurst && !line.is_full(); ++count) {
    const ssize_t bytes = read(tap, frame.data(), frame.size());
    if (bytes <= 0) return;
    line.push(std::span(frame).first(bytes), Clock::now());
  }
}

// Returns false once a TAP has been removed.
bool await_work(const std::array<DelayLine, 2>& lines) {
  std::array<pollfd, 2> taps{};
  for (const int side : {0, 1}) {
    taps[side].fd = kFirstTap + side;
    taps[side].events = lines[side].is_full() ? 0 : POLLIN;
  }
  const Time deadline = std::min(lines[0].deadline(), lines[1].deadline());
  const int64_t wait_ns = std::max(deadline - Clock::now(), Duration::zero()).count();
  const timespec timeout{wait_ns / std::nano::den, wait_ns % std::nano::den};
  ppoll(taps.data(), taps.size(), deadline == kNever ? nullptr : &timeout, nullptr);
  return ((taps[0].revents | taps[1].revents) & (POLLERR | POLLNVAL)) == 0;
}

void carry(const config::Fabric::Link& link) {
  std::random_device seed;
  std::array lines = {DelayLine(link.delay, link.jitter, seed()),
                      DelayLine(link.delay, link.jitter, seed())};
  while (await_work(lines)) {
    for (const int side : {0, 1}) {
      take_frames(kFirstTap + side, lines[side]);
      lines[side].pop_due(Clock::now(), [&](std::span<const std::byte> frame) {
        // This fails while the link is down, and the kernel counts the drop.
        std::ignore = write(kFirstTap + 1 - side, frame.data(), frame.size());
      });
    }
  }
}

// Lets go of the parent's terminal, signal handlers, pipes and locks.
void detach(const std::array<Descriptor, 2>& taps) {
  setsid();
  prctl(PR_SET_NAME, "weir-delay");
  prctl(PR_SET_TIMERSLACK, 1);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::ignore = std::signal(number, SIG_DFL);
  const std::array copies = {fcntl(taps[0].get(), F_DUPFD, kFirstTap + 2),
                             fcntl(taps[1].get(), F_DUPFD, kFirstTap + 2)};
  const int nothing = open("/dev/null", O_RDWR);
  for (int standard = 0; standard < kFirstTap; ++standard) dup2(nothing, standard);
  for (const int side : {0, 1}) dup2(copies[side], kFirstTap + side);
  closefrom(kFirstTap + 2);
}

}  // namespace

Descriptor open_tap(const std::string& name) {
  Descriptor tap(checked(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC),
                         "open /dev/net/tun, which a link with a delay needs"));
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = IFF_TAP | IFF_NO_PI;
  checked(ioctl(tap.get(), TUNSETIFF, &request), "make a TAP device");
  return tap;
}

void start_carrying(const std::array<Descriptor, 2>& taps, const config::Fabric::Link& link) {
  if (checked(fork(), "start a process") != 0) return;
  // The child must not unwind into its parent's code, which would take the lab down.
  [&]() noexcept {
    detach(taps);
    carry(link);
  }();
  _exit(0);
}

}  // namespace weir::lab
