#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <fstream>
#include <iostream>
#include <memory>
#include <system_error>

#include "ctrl/config/fabric.hpp"
#include "ctrl/config/switch_terms.hpp"
#include "dataplane/base/descriptor.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/base/time.hpp"
#include "tools/weir/collect/summary.hpp"
#include "tools/weir/commands/commands.hpp"
#include "tools/weir/commands/parse_option.hpp"
#include "tools/weir/launch/interrupts.hpp"

namespace weir::tools {
namespace {

constexpr std::chrono::milliseconds kRedraw{1000};
constexpr int kSocketBytes = 4 << 20;

struct CollectOptions {
  std::string listen = fmt::format("0.0.0.0:{}", telemetry::kDefaultReportPort);
  std::string fabric;
  std::string output;
  int64_t dscp = telemetry::kDefaultDscp;
  int64_t udp_port = 0;
  int64_t count = 0;
  int64_t rows = 8;
  bool json = false;
};

void require_range(const char* option, int64_t value, int64_t min, int64_t max) {
  if (value < min || value > max) {
    throw UsageError(fmt::format("{} must be from {} to {}, not {}", option, min, max, value));
  }
}

Descriptor listen_on(const std::string& text) {
  const auto [host, port] = parse_option("--listen", text, config::parse_socket);
  wire::Endpoint own{host, port.value_or(telemetry::kDefaultReportPort)};
  Descriptor listener(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_in address{AF_INET, htons(own.port), {htonl(own.address.value)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t bytes = sizeof address;
  if (!listener || bind(listener.get(), generic, bytes) != 0 ||
      getsockname(listener.get(), generic, &bytes) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot listen on " + text);
  }
  setsockopt(listener.get(), SOL_SOCKET, SO_RCVBUF, &kSocketBytes, sizeof kSocketBytes);
  own.port = ntohs(address.sin_port);
  std::cerr << "listening on " + wire::to_string(own) + '\n';
  return listener;
}

collect::Names names_in(const std::string& fabric_file) {
  collect::Names names;
  if (fabric_file.empty()) return names;
  const config::Fabric fabric = config::load_fabric(fabric_file);
  for (const config::Fabric::Node& node : fabric.nodes) names.push_back(node.name);
  return names;
}

class Collector {
 public:
  explicit Collector(const CollectOptions& options)
      : options_(options), names_(names_in(options.fabric)), summary_(names_) {
    if (!options.output.empty()) file_.open(options.output, std::ios::app);
    flush();
  }

  void run() {
    const launch::Interrupts interrupts;
    const Descriptor listener = listen_on(options_.listen);
    std::array<pollfd, 2> waits{
        {{listener.get(), POLLIN, 0}, {interrupts.descriptor(), POLLIN, 0}}};
    std::vector<std::byte> buffer(UINT16_MAX);
    Clock::time_point next_drawing = Clock::now() + kRedraw;
    while (interrupts.take() == 0 &&
           (options_.count == 0 || summary_.reports() < static_cast<uint64_t>(options_.count))) {
      if (const ssize_t bytes = recv(listener.get(), buffer.data(), buffer.size(), 0); bytes >= 0) {
        take(wire::Bytes(buffer).first(static_cast<size_t>(bytes)));
      } else {
        flush();
        poll(waits.data(), waits.size(), static_cast<int>(kRedraw.count()));
      }
      if (Clock::now() < next_drawing) continue;
      next_drawing = Clock::now() + kRedraw;
      draw();
    }
    draw();
    flush();
    if (options_.json) std::cerr << summary_.totals();
  }

 private:
  void take(wire::Bytes datagram) {
    const auto group = wire::parse_reports(datagram);
    if (!group) return summary_.add_malformed();
    summary_.note_sequence(*group);
    const telemetry::Signal signal{static_cast<uint8_t>(options_.dscp),
                                   static_cast<uint16_t>(options_.udp_port)};
    for (const wire::TelemetryReport& report : group->reports) {
      if (const auto parsed = collect::interpret(report, signal)) {
        record(*parsed, group->sequence);
      } else {
        summary_.add_malformed();
      }
    }
  }

  void record(const collect::ParsedReport& parsed, uint32_t sequence) {
    summary_.add(parsed);
    if (!options_.json && !file_.is_open()) return;
    const std::string line = to_json_line(parsed, sequence, names_);
    if (options_.json) std::cout << line;
    if (file_.is_open()) file_ << line;
  }

  void draw() {
    if (options_.json) return;
    std::string text = summary_.text(static_cast<size_t>(options_.rows));
    if (text == drawn_) return;
    constexpr const char* kClearScreen = "\x1b[H\x1b[2J";
    std::cout << (isatty(STDOUT_FILENO) != 0 ? kClearScreen : "\n") << text << std::flush;
    drawn_ = std::move(text);
  }

  void flush() {
    if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
    if (!options_.output.empty() && !file_.flush()) {
      throw std::system_error(errno, std::generic_category(), "cannot write " + options_.output);
    }
  }

  const CollectOptions& options_;
  const collect::Names names_;
  collect::Summary summary_;
  std::ofstream file_;
  std::string drawn_;
};

int run_collect(const CollectOptions& options) {
  require_range("--dscp", options.dscp, 1, wire::kMaxDscp);
  require_range("--udp-port", options.udp_port, 0, UINT16_MAX);
  require_range("--count", options.count, 0, INT64_MAX);
  require_range("--rows", options.rows, 1, collect::LruMap<int>::kCapacity);
  Collector(options).run();
  return 0;
}

}  // namespace

Command collect_command() {
  const auto options = std::make_shared<CollectOptions>();
  return {
      .name = "collect",
      .summary = "Show the paths, queues and drops that switches report",
      .options =
          {
              {"-l,--listen", "ADDRESS[:PORT]", "Where reports come in", &options->listen},
              {"-c,--fabric", "FILE", "Name the nodes as this fabric file does", &options->fabric},
              {"-o,--output", "FILE", "Append each report as a line of JSON", &options->output},
              {"--json", "", "Print those lines in place of the table", &options->json},
              {"-n,--count", "N", "End after so many reports; 0 for never", &options->count},
              {"--rows", "N", "How many of the latest paths to show", &options->rows},
              {"--dscp", "N", "The DSCP that marks INT", &options->dscp},
              {"--udp-port", "PORT", "The port that marks it in UDP, if any", &options->udp_port},
          },
      .run = [options](const auto&) { return run_collect(*options); },
  };
}

}  // namespace weir::tools
