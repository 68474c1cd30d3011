#include "ctrl/controller/controller.hpp"

#include <poll.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>

#include "ctrl/controller/remote_switches.hpp"
#include "ctrl/controller/routes.hpp"
#include "ctrl/http/server.hpp"
#include "ctrl/page/page.hpp"
#include "dataplane/socket/udp_socket.hpp"

namespace weir::controller {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kTick = 100ms;
constexpr int kBurst = 256;

// Thrown to interrupt a planner when the controller stops.
struct Stopping {};

config::Management resolved(config::Management management) {
  if (management.socket == "") management.socket = config::default_management_socket("controller");
  return management;
}

Fabric checked(Fabric fabric) {
  const auto is_managed = [](const Fabric::Node& node) {
    return node.aggregates() && !node.management.empty();
  };
  if (std::ranges::none_of(fabric.nodes, is_managed)) {
    throw config::Error(
        "no node of the fabric has both 'memory' and 'management', so there is no switch to "
        "install trees on");
  }
  return fabric;
}

}  // namespace

struct Controller::Parts {
  Parts(Fabric given, plan::Options options, const Log& log)
      : fabric(checked(std::move(given))),
        socket(fabric.controller.listen),
        rank_server(fabric, {[this](const wire::Path& path, wire::Bytes bytes) {
                               socket.send(path, bytes);
                             },
                             [this] { wake(); }, log}),
        switches(fabric),
        reconciler(rank_server, switches, interruptible(std::move(options)), Clock::now, log),
        router(routes()) {
    reconciler.recover();
    server.emplace(api::Listeners(resolved(fabric.controller.management)), router);
    thread = std::jthread([this, log](const std::stop_token& stop) { reconcile(stop, log); });
  }

  std::vector<api::Route> routes() {
    std::vector<api::Route> all = controller_routes(rank_server, reconciler, switches);
    all.push_back(
        {"GET", "/v1/overview", [this](const auto& /*call*/) { return switches.overviews(); }});
    return api::with_page(std::move(all));
  }

  plan::Options interruptible(plan::Options options) {
    options.progress = [this](const std::string& /*line*/) {
      if (is_stopping) throw Stopping{};
    };
    return options;
  }

  void wake() {
    const std::lock_guard lock(mutex);
    is_woken = true;
    woken.notify_one();
  }

  void reconcile(const std::stop_token& stop, const Log& log) {
    while (!stop.stop_requested()) {
      try {
        reconciler.step();
      } catch (const Stopping&) {
        return;
      } catch (const std::exception& error) {
        log(error.what());
      }
      std::unique_lock lock(mutex);
      woken.wait_for(lock, stop, kTick, [this] { return std::exchange(is_woken, false); });
    }
  }

  std::mutex mutex;
  std::condition_variable_any woken;
  bool is_woken = false;
  std::atomic<bool> is_stopping{false};

  const Fabric fabric;
  UdpSocket socket;
  RankServer rank_server;
  RemoteSwitches switches;
  Reconciler reconciler;
  api::Router router;
  std::optional<api::Server> server;
  std::jthread thread;
};

Controller::Controller(Fabric fabric, const plan::Options& options, const Log& log)
    : parts_(std::make_unique<Parts>(std::move(fabric), options, log)) {}

Controller::~Controller() { parts_->is_stopping = true; }

wire::Endpoint Controller::endpoint() const { return parts_->socket.endpoint(); }

std::string Controller::describe_management() const {
  return parts_->server->listeners().describe();
}

void Controller::serve(int stop_descriptor) {
  std::array<pollfd, 2> waits{{{parts_->socket.descriptor(), POLLIN}, {stop_descriptor, POLLIN}}};
  Time next_tick = Clock::now();
  while (poll(waits.data(), waits.size(), kTick.count()) < 0 || waits[1].revents == 0) {
    wire::Path path;
    for (int count = 0; count < kBurst; ++count) {
      const auto datagram = parts_->socket.receive(path);
      if (!datagram) break;
      parts_->rank_server.receive(path, *datagram, Clock::now());
    }
    if (Clock::now() < next_tick) continue;
    next_tick = Clock::now() + kTick;
    parts_->rank_server.expire(Clock::now());
  }
}

}  // namespace weir::controller
