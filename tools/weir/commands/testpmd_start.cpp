#include "tools/weir/commands/testpmd_start.hpp"

#include <algorithm>
#include <array>

#include "ctrl/api/values.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/dpdk/devargs.hpp"
#include "tools/weir/commands/parse_option.hpp"
#include "tools/weir/usage/outline.hpp"

namespace weir::tools {
namespace {

using Words = std::vector<std::string>;

constexpr auto kTestpmdOptions = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"--nb-cores --coremask", "every core that -l names forwards"},
    {"--rxq --txq --rss-ip --rss-udp --disable-rss", "a NIC gets a queue for each core of -l"},
    {"--portmask --portlist --nb-ports", "every device that -a or --vdev names is a port"},
    {"--forward-mode --port-topology --eth-peer",
     "ports with an --address each are endpoints, and others are bridged; a file can do more"},
    {"--max-pkt-len --enable-scatter", "use --mtu"},
    {"--mbuf-size --total-num-mbufs --mbcache --burst --txd --socket-num",
     "the switch sizes and places its own pools, bursts and TX rings"},
    {"--enable-rx-cksum --rx-offloads --tx-offloads",
     "the switch turns on the offloads that it can use"},
    {"--stats-period", "use `show port stats all` in the shell, or /metrics"},
    {"--tx-first", "a switch makes no traffic of its own; use `weir bench allreduce`"},
});

std::string name_of_option(const std::string& word) {
  if (!word.starts_with('-')) return "";
  return word.substr(0, word.starts_with("--") ? word.find('=') : 2);
}

bool has_option(const Words& words, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(words, [&](const std::string& word) {
    return std::ranges::count(names, name_of_option(word)) != 0;
  });
}

// Returns 0 unless one of the command's options is at `word`.
ptrdiff_t words_of_option(const Command& command, Words::const_iterator word, const Words& all) {
  const std::string name = name_of_option(*word);
  for (const Option& option : command.options) {
    if (std::ranges::count(split(option.names, ','), name) == 0) continue;
    return is_flag(option) || name != *word || word + 1 == all.end() ? 1 : 2;
  }
  return 0;
}

void refuse_testpmd_options(const Words& words) {
  for (const std::string& word : words) {
    for (const auto& [names, advice] : kTestpmdOptions) {
      if (std::ranges::count(split(names, ' '), name_of_option(word)) == 0) continue;
      throw UsageError(fmt::format("{} is testpmd's. Here, {}", name_of_option(word), advice));
    }
  }
}

// One of DPDK's options with its value, or else a single word.
struct EalOption {
  std::string name;
  std::string value;
  Words words;
};

std::vector<EalOption> split_eal(const Words& words) {
  std::vector<EalOption> options;
  for (auto word = words.begin(); word != words.end(); ++word) {
    EalOption& option = options.emplace_back(EalOption{name_of_option(*word), "", {*word}});
    if (!has_option({*word}, {"-a", "--allow", "--vdev", "-l"})) continue;
    if (option.name != *word) {
      option.value = word->substr(option.name.size() + (word->starts_with("--") ? 1 : 0));
    } else if (++word != words.end()) {
      option.value = option.words.emplace_back(*word);
    } else {
      throw UsageError(option.name + " needs a value");
    }
  }
  return options;
}

bool is_port_device(const EalOption& option, const std::vector<EalOption>& all) {
  const bool is_device = option.name == "--vdev" ? dpdk::is_virtual(option.value)
                                                 : option.name == "-a" || option.name == "--allow";
  const std::string name = dpdk::device_name(option.value);
  return is_device && std::ranges::none_of(all, [&](const EalOption& bond) {
           return std::ranges::count(dpdk::bond_members(bond.value), name) != 0;
         });
}

wire::Prefix parse_own_prefix(const std::string& text) {
  if (text.find('/') != std::string::npos) return api::parse_prefix(text);
  throw config::Error(config::quote(text) + " needs a prefix length, as in 10.0.0.1/24");
}

void add_addresses(const FileOptions& given, config::SwitchConfig& config) {
  std::vector<wire::Prefix> own;
  for (const std::string& text : given.addresses)
    own.push_back(parse_option("--address", text, parse_own_prefix));
  const bool are_endpoints = own.size() == config.ports.size();
  if (!are_endpoints && own.size() > 1) {
    throw UsageError(
        fmt::format("give an --address for each of the {} devices, or one for a bridge of them",
                    config.ports.size()));
  }
  if (own.empty() && config.ports.size() == 1) {
    throw UsageError(
        "give the address at which ranks reach the switch, as in --address 10.0.0.1/24");
  }
  for (size_t id = 0; id < config.ports.size(); ++id) {
    config.ports[id].mode = are_endpoints ? config::PortMode::kEndpoint : config::PortMode::kBridge;
    if (are_endpoints) config.ports[id].address = own[id];
  }
  if (!are_endpoints && !own.empty()) config.bridge.addresses.push_back({.address = own[0]});

  for (const std::string& text : given.gateways) {
    const wire::Ipv4 gateway = parse_option("--gateway", text, api::parse_address);
    if (std::ranges::none_of(own,
                             [&](const wire::Prefix& each) { return each.contains(gateway); })) {
      throw UsageError(fmt::format("--gateway: {} is on the network of no --address", text));
    }
    if (!are_endpoints) config.routes.push_back({{.length = 0}, {gateway}});
    for (config::Port& port : config.ports) {
      if (!port.address || !port.address->contains(gateway)) continue;
      if (port.gateway) {
        throw UsageError(fmt::format("--gateway: {} has {} already, so it cannot have {}",
                                     to_string(*port.address), to_string(*port.gateway), text));
      }
      port.gateway = gateway;
    }
  }
}

}  // namespace

void put_own_options_first(const Command& command, Words& own, Words& trailing) {
  if (has_option(own, {"-c", "--config"})) return;
  Words ours;
  Words eal;
  for (auto word = own.cbegin(); word != own.cend();) {
    const ptrdiff_t count = words_of_option(command, word, own);
    std::copy_n(word, std::max<ptrdiff_t>(count, 1), std::back_inserter(count == 0 ? eal : ours));
    word += std::max<ptrdiff_t>(count, 1);
  }
  // With neither a device nor a "--", an unknown word is a slip in the usual form.
  const bool starts_with_eal =
      eal.empty() ? ours.empty() && !trailing.empty() &&
                        words_of_option(command, trailing.begin(), trailing) != 0
                  : !trailing.empty() || has_option(eal, {"-a", "--allow", "--vdev"});
  if (!starts_with_eal) return;
  refuse_testpmd_options(trailing);
  // A switch always starts by itself.
  std::ranges::copy_if(trailing, std::back_inserter(ours), [](const std::string& word) {
    return word != "-a" && word != "--auto-start";
  });
  own = std::move(ours);
  trailing = std::move(eal);
}

std::vector<Option> FileOptions::options() {
  return {{"--address", "ADDRESS/LENGTH",
           "With no file: one for each device, or one for a bridge of them", &addresses},
          {"--gateway", "ADDRESS", "With no file: the router on such a network", &gateways},
          {"--mtu", "BYTES", "With no file: of every port (default 1500)", &mtu},
          {"--rxd", "N", "With no file: the descriptors of each RX ring", &rx_descriptors},
          {"--name", "NAME", "With no file: names the management socket (default weir)", &name}};
}

bool FileOptions::is_any_given() const {
  return !addresses.empty() || !gateways.empty() || !(mtu + rx_descriptors + name).empty();
}

config::SwitchConfig FileOptions::to_config(Words& eal) const {
  config::SwitchConfig config;
  if (!name.empty()) config.name = name;
  config::Port model;
  if (!mtu.empty()) model.mtu = parse_option("--mtu", mtu, api::parse_mtu);
  if (!rx_descriptors.empty()) {
    model.rx_descriptors = parse_option("--rxd", rx_descriptors, [](const std::string& text) {
      return static_cast<uint16_t>(config::parse_integer(text, 64, 32768));
    });
  }
  const std::vector<EalOption> options = split_eal(eal);
  eal.clear();
  for (const EalOption& option : options) {
    const bool is_port = is_port_device(option, options);
    if (is_port) {
      model.name = fmt::format("p{}", config.ports.size());
      model.device = option.value;
      config.ports.push_back(model);
    }
    if (option.name == "-l") config.cpus = parse_option("-l", option.value, config::parse_cpus);
    if (!is_port || option.name != "--vdev")
      eal.insert(eal.end(), option.words.begin(), option.words.end());
  }
  if (config.ports.empty()) {
    throw UsageError(
        "give a switch file with -c, or devices as in `-a 0000:3b:00.0 -- --address 10.0.0.1/24`");
  }
  add_addresses(*this, config);
  try {
    return config::resolve(std::move(config));
  } catch (const config::Error& error) {
    throw UsageError(error.what());
  }
}

}  // namespace weir::tools
