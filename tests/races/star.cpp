#include "tests/races/star.hpp"

#include <cstdlib>
#include <future>

#include "dataplane/base/text.hpp"

namespace weir::test {
namespace {

config::SwitchConfig config_in(const std::filesystem::path& folder) {
  config::SwitchConfig made{
      .cores = 2,
      .hugepages = config::Hugepages::kOff,
      .aggregation = {.memory_bytes = 16 << 20, .max_window = 8, .lease = std::chrono::minutes(1)},
      .ports = {{.name = "udp",
                 .kind = config::PortKind::kSocket,
                 .socket_address = wire::parse_ipv4("127.0.0.2").value(),
                 .socket_port = 0}},
      .management = {.socket = folder / "api", .telemetry = false}};
  for (uint32_t rank = 0; rank < kWorld; ++rank) {
    made.ports.push_back(
        {fmt::format("rank{}", rank), config::PortKind::kMemif, folder / "memif", rank});
  }
  setenv("WEIR_MEMIF", (folder / "memif").c_str(), 1);
  return made;
}

}  // namespace

void together(const std::vector<std::function<void()>>& tasks) {
  std::vector<std::future<void>> running;
  for (const auto& task : tasks) running.push_back(std::async(std::launch::async, task));
  for (std::future<void>& each : running) each.get();
}

void on_each_rank(const std::function<void(int rank)>& work, int world) {
  std::vector<std::function<void()>> tasks;
  for (int rank = 0; rank < world; ++rank) tasks.emplace_back([&, rank] { work(rank); });
  together(tasks);
}

void meanwhile(const std::function<void()>& chore, const std::function<void()>& work) {
  std::future<void> working = std::async(std::launch::async, work);
  do {
    chore();
  } while (working.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready);
  working.get();
}

void sum(const Comm& comm, size_t count) {
  std::vector<int32_t> values(count, comm.rank() + 1);
  comm.allreduce(values.data(), values.data(), count);
  if (values != std::vector<int32_t>(count, comm.size() * (comm.size() + 1) / 2)) {
    throw std::logic_error("a sum is wrong");
  }
}

Folder::Folder() {
  std::string name = "/tmp/weir-races-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make a folder in /tmp");
  path = name;
}

Star::Star()
    : switch_(config_in(folder.path)),
      service_(switch_, api::Listeners(switch_.config().management)) {}

std::string Star::address() const {
  return fmt::format("127.0.0.2:{}", switch_.config().ports[0].socket_port.value());
}

Comm Star::join(const std::string& job, int rank, const char* transport,
                const std::string& server) const {
  const std::string switches = server.empty() ? address() : server;
  weir_options options = WEIR_OPTIONS_INIT;
  options.switches = switches.c_str();
  options.rank_trees = "off";
  options.transport = transport;
  options.timeout = 120;
  return {kWorld, job.c_str(), rank, &options};
}

}  // namespace weir::test
