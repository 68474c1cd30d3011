// A switch's and a controller's threads, as they are managed under traffic.
#include <gmock/gmock.h>
#include <sys/eventfd.h>

#include <iostream>
#include <latch>
#include <sstream>
#include <thread>

#include "ctrl/controller/controller.hpp"
#include "ctrl/shell/shell.hpp"
#include "dataplane/base/text.hpp"
#include "tests/fuzz/held_port.hpp"
#include "tests/fuzz/mend.hpp"
#include "tests/races/star.hpp"

namespace weir::test {
namespace {

using fuzz::Buffer;

void run_in_shell(const api::Client& client, const std::vector<std::string>& lines) {
  const std::ostringstream unread;
  std::streambuf* const usual = std::cout.rdbuf(unread.rdbuf());
  const shell::Outcome outcome = shell::Shell(client).run_lines(lines);
  std::cout.rdbuf(usual);
  EXPECT_EQ(outcome, shell::Outcome::kDone);
}

void get_all(const api::Client& client, std::initializer_list<const char*> paths) {
  for (const char* path : paths) EXPECT_NE(client.call({"GET", path}), "");
}

void look_at_switch(const api::Client& client) {
  get_all(client, {"/metrics", "/v1/overview", "/v1/stragglers", "/v1/cores", "/v1/config",
                   "/v1/macs", "/v1/routes", "/v1/neighbours", "/v1/capture", "/v1/aggregator"});
}

api::Client client_of(const std::string& socket) {
  return api::Client(socket, "", std::chrono::minutes(2));
}

void sum_until_failure(const Comm& comm, std::latch& is_running) {
  sum(comm);
  is_running.count_down();
  EXPECT_THROW(while (true) sum(comm), Error);
}

TEST(Switch, ItIsManagedWhileJobsComeAndGo) {
  Star star;
  const api::Client client = client_of(star.socket());
  int round = 0;
  const auto manage = [&] {
    run_in_shell(client, {fmt::format("capture start {}/{}", star.folder.path.string(), ++round),
                          "port config rate udp 10Gbit", "port config rate rank0 10Gbit",
                          "show slots", "show port xstats all", "clear port stats all",
                          "port config rate udp 0", "port config rate rank0 0", "capture stop"});
  };
  const auto jobs_over = [&](const char* transport) {
    return [&, transport] {
      for (int job = 0; job < 3; ++job) {
        on_each_rank([&](int rank) {
          const Comm comm = star.join(fmt::format("{}{}", transport, job), rank, transport);
          for (int call = 0; call < 3; ++call) sum(comm);
        });
      }
    };
  };
  meanwhile(
      [&] {
        together({manage, [&] { look_at_switch(client); }});
      },
      [&] {
        together({jobs_over("udp"), jobs_over("dpdk")});
      });
  EXPECT_EQ(star->jobs().totals().jobs_admitted, 6);
}

TEST(Switch, AJobIsAbortedOrItsSwitchStopsInTheMiddleOfACall) {
  for (const bool stops : {false, true}) {
    std::optional<Star> star(std::in_place);
    std::latch is_running(kWorld);
    together({[&] {
                on_each_rank([&](int rank) {
                  sum_until_failure(star->join("job", rank, rank == 0 ? "udp" : "dpdk"),
                                    is_running);
                });
              },
              [&] {
                is_running.wait();
                if (stops) return star.reset();
                run_in_shell(client_of(star->socket()), {"job abort job"});
              }});
  }
}

// What a host on the bridge, or on routed port N, keeps sending.
std::vector<Buffer> traffic_on(uint8_t port) {
  const uint32_t network = 0x0a000000 | (port < 2 ? 0 : port - 1) << 8;
  const wire::Mac mac{{2, 0, 0, 0, 1, port}};
  const wire::Ipv4 address{network + 2 + (port == 1 ? 1 : 0)};
  const wire::ArpFrame arp = wire::arp_frame({false, mac, address, {}, {network + 1}});
  std::vector<Buffer> frames = {{arp.begin(), arp.end()}};
  for (const uint32_t to : {0x0a000002, 0x0a000105, 0x0a070001, 0x0a090001}) {
    frames.push_back(
        fuzz::udp_frame({0, 0, mac, fuzz::kHeldMac, address, {{to}, 9}}, 9, Buffer(64)));
  }
  frames.push_back(fuzz::udp_frame({0, 0, mac, {{2, 0, 0, 0, 0, 7}}, address}, 9, Buffer(64)));
  return frames;
}

TEST(Switch, ItsTablesChangeWhileFramesFlow) {
  Switch managed(fuzz::held_switch(), {}, [](uint16_t id, const pipeline::Pools&) {
    auto port = std::make_unique<fuzz::HeldPort>(id);
    port->on_poll = [own = port.get(), frames = traffic_on(id), turn = size_t{0}]() mutable {
      own->sent.clear();
      own->waiting.bytes = frames[turn++ % frames.size()];
    };
    return port;
  });
  const api::Router router(api::switch_routes(managed));
  const api::Client client(router);
  const Folder folder;
  const auto count_of = [&](const char* event) {
    const std::vector<NamedCount> events = managed.statistics().events();
    return std::ranges::find(events, event, &NamedCount::name)->count;
  };
  const auto change = [&] {
    for (int round = 0; round < 5 || count_of("routed") < 100; ++round) {
      managed.tables().set_pins(1, {{{0x0a000002}, {0x0a090001}, 1, {0x0a000102}}});
      run_in_shell(
          client, {fmt::format("capture start {}/{}", folder.path.string(), round),
                   "route add 10.7.0.0/16 via 10.0.1.2", "neighbour add 10.0.1.5 02:00:00:00:00:05",
                   "mac add 02:00:00:00:00:07 vlan 1 port p1", "port config rate p2 10Gbit",
                   "port config mtu p0 1400", "stop", "start",
                   "route add 10.7.0.0/16 via 10.0.1.2 10.0.2.2", "port config rate p2 0",
                   "port config ecn p1 0 1KiB 50%", "capture stop", "route del 10.7.0.0/16",
                   "neighbour del 10.0.1.5", "mac del 02:00:00:00:00:07 vlan 1", "clear macs",
                   "clear port stats all"});
      managed.tables().set_pins(1, {});
    }
  };
  meanwhile([&] { look_at_switch(client); }, change);
  EXPECT_GT(count_of("flooded"), 0);
}

constexpr std::string_view kFabric = R"(version: 1
nodes:
  h: {{role: host, address: 127.0.0.1}}
  s: {{role: switch, address: 127.0.0.2, memory: 16MiB, management: {}}}
links: [{{ends: [h, s], rate: 10G}}]
jobs: {{steady: {{workers: [h], root: s}}, brief: {{workers: [h], root: s}}}}
controller: {{listen: "{}", management: {{socket: {}}}}}
)";

class RunningController {
 public:
  RunningController(const Star& star, const std::string& listen)
      : socket(star.folder.path / "controller"),
        controller_(
            config::parse_fabric("/fabric", fmt::format(kFabric, star.socket(), listen, socket)),
            {}, [](std::string_view) {}),
        thread_([this] { controller_.serve(stop_.get()); }) {}

  ~RunningController() { eventfd_write(stop_.get(), 1); }

  std::string address() const { return to_string(controller_.endpoint()); }

  const std::string socket;

 private:
  const Descriptor stop_{eventfd(0, EFD_CLOEXEC)};
  controller::Controller controller_;
  std::jthread thread_;
};

TEST(Controller, ItIsAskedAndRestartedWhileJobsComeAndGo) {
  Star star;
  std::optional<RunningController> running(std::in_place, star, "127.0.0.1:0");
  const std::string address = running->address();
  const api::Client client = client_of(running->socket);
  const auto look = [&] {
    get_all(client, {"/v1/jobs", "/v1/trees", "/v1/plan", "/v1/fabric", "/v1/overview"});
  };
  const auto brief_job = [&] {
    on_each_rank([&](int rank) { sum(star.join("brief", rank, "udp", address)); });
  };
  std::latch is_running(kWorld);
  together({[&] {
              on_each_rank([&](int rank) {
                sum_until_failure(star.join("steady", rank, "udp", address), is_running);
              });
            },
            [&] {
              meanwhile(look, [&] { is_running.wait(); });
              running.emplace(star, address);
              meanwhile(look, brief_job);
              client.call({"DELETE", "/v1/jobs/1"});  // The only one that it adopted.
            }});
}

}  // namespace
}  // namespace weir::test
