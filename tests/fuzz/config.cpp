// Switch files, fabric files and the quantities in them.
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "ctrl/config/document.hpp"
#include "ctrl/config/error.hpp"
#include "ctrl/config/fabric.hpp"
#include "ctrl/config/switch_config.hpp"
#include "ctrl/config/text_file.hpp"
#include "ctrl/config/units.hpp"
#include "ctrl/place/cluster.hpp"
#include "dataplane/base/descriptor.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/socket/host_port.hpp"
#include "tests/fuzz/target.hpp"

namespace weir::fuzz {
namespace {

enum Part : uint8_t { kSwitch, kFabric, kQuantity, kHosts, kParts };

// The key token_file would make the parser open whatever file the fuzzer names.
constexpr std::string_view kTokenFile = "token_file";

// The path is good until the next call.
std::string file_with(std::string_view text) {
  static const Descriptor file(memfd_create("config", 0));
  require(ftruncate(file.get(), 0) == 0 &&
              pwrite(file.get(), text.data(), text.size(), 0) == std::ssize(text),
          "cannot write a file in memory");
  return fmt::format("/proc/self/fd/{}", file.get());
}

void try_switch(const std::string& path) {
  const config::SwitchConfig loaded = config::load_switch_config(path);
  const std::string yaml = to_yaml(loaded);
  const std::string json = to_json(loaded);
  require(nlohmann::json::accept(json), "a config does not print as JSON");
  const auto has_token = [](const jobs::Tenant& tenant) { return !tenant.token.empty(); };
  const bool hides_tokens = !loaded.management.token.empty() ||
                            std::ranges::any_of(loaded.aggregation.tenants, has_token);
  try {
    require(to_yaml(config::resolve(loaded)) == yaml, "resolving twice changes a config");
    if (hides_tokens) return;
    for (const std::string& printed : {yaml, json}) {
      require(to_yaml(config::load_switch_config(file_with(printed))) == yaml,
              "a printed config loads as another:\n" + printed);
    }
  } catch (const config::Error& error) {
    fail(fmt::format("a printed config does not load: {}\n{}", error.what(), yaml));
  }
}

void try_fabric(const std::string& path) {
  config::Fabric fabric = config::load_fabric(path);
  for (const config::Fabric::Link& link : fabric.links) {
    require(link.ends[0] != link.ends[1] && std::ranges::max(link.ends) < fabric.nodes.size(),
            "a link does not join two nodes");
  }
  for (const config::Fabric::Job& job : fabric.jobs) {
    require(!job.workers.empty() && job.workers.size() <= wire::kMaxRanks &&
                std::ranges::max(job.workers) < fabric.nodes.size(),
            "a job has impossible workers");
  }
  try {
    const place::Cluster cluster(std::move(fabric));
  } catch (const place::Error&) {
    return;
  }
}

template <typename Parse, typename Format>
bool try_quantity(const std::string& text, Parse parse, Format format) {
  bool is_parsed = false;
  try {
    const auto value = parse(text);
    is_parsed = true;
    require(parse(format(value)) == value, text + " prints as another: " + format(value));
  } catch (const config::Error& error) {
    require(!is_parsed, fmt::format("{} prints as what does not parse: {}", text, error.what()));
  }
  return is_parsed;
}

bool try_hosts(const std::string& text) {
  try {
    for (const wire::HostPort& each : wire::parse_host_ports(text)) {
      require(!each.host.empty() && each.port != 0, "a switch has no host or no port");
    }
  } catch (const std::invalid_argument&) {
    return false;
  }
  return true;
}

bool run(wire::Bytes bytes) {
  using namespace config;
  Input input(bytes);
  const uint32_t part = input.below(kParts);
  const std::string text = as_string(input.rest());
  if (part == kHosts) return try_hosts(text);
  if (part == kQuantity) {
    return std::ranges::max({try_quantity(text, parse_bytes, format_bytes),
                             try_quantity(text, parse_rate, format_rate),
                             try_quantity(text, parse_duration, format_duration),
                             try_quantity(text, parse_probability, format_probability)});
  }
  const std::string path = file_with(text);
  try {
    if (read_text(path, kMaxFileBytes).find(kTokenFile) != std::string::npos) return false;
    (part == kSwitch ? try_switch : try_fabric)(path);
  } catch (const Error& error) {
    require(std::string_view(error.what()).starts_with(path),
            fmt::format("an error does not name the file: {}", error.what()));
    return false;
  }
  return true;
}

std::string without_comments_or_token_files(std::string text) {
  for (size_t at = 0; (at = text.find(kTokenFile)) != std::string::npos;) {
    text.replace(at, kTokenFile.size(), "token");
  }
  for (size_t at = 0; (at = text.find("# ")) != std::string::npos;) {
    text.erase(at, text.find('\n', at) - at);
  }
  return text;
}

std::vector<Buffer> seeds() {
  std::vector<Buffer> made;
  for (const auto& [part, folder] : {std::pair(kSwitch, "/switches"), {kFabric, "/fabrics"}}) {
    const std::filesystem::directory_iterator files(fmt::format("{}{}", WEIR_CONF, folder));
    for (const auto& path : std::set<std::filesystem::path>(files, {})) {
      const std::string text = config::read_text(path, config::kMaxFileBytes);
      made.push_back(Seed().bytes(part).rest(as_bytes(without_comments_or_token_files(text))));
    }
  }
  // A printed config has every key.
  const std::string printed = to_json(config::load_switch_config(WEIR_CONF "/switches/leaf.yaml"));
  made.push_back(Seed().bytes(kSwitch).rest(as_bytes(printed)));
  made.push_back(Seed().bytes(kFabric).rest(
      as_bytes("version: 1\nnodes: {a: &h {role: host, gpus: 1}, b: {<<: *h}, s: {role: switch}}\n"
               "links: [{ends: [a, s], rate: 1G}, {ends: [b, s]}]\n")));
  made.push_back(Seed().bytes(kHosts).rest(as_bytes("10.0.0.1:4800, leaf0")));
  for (const char* text : {"1.5 MiB", "25Gb/s", "250 ms", "2%", "16_384"}) {
    made.push_back(Seed().bytes(kQuantity).rest(as_bytes(text)));
  }
  return made;
}

}  // namespace

const Target kConfig{"config", run, seeds};

}  // namespace weir::fuzz
