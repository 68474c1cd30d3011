#include "ctrl/api/tree_json.hpp"

#include <nlohmann/json.hpp>

#include <array>
#include <concepts>
#include <limits>
#include <stdexcept>

#include "ctrl/config/json_screen.hpp"
#include "dataplane/base/text.hpp"

namespace weir::api {
namespace {

using nlohmann::json;

constexpr size_t kMaxBodyValues = 200'000;
constexpr size_t kMaxPinValues = 600'000;  // A switch's whole table, at nine for each pin.
constexpr std::array kMemoryNames = {"reserved", "part", "shared"};

// Each body lists its keys once, for both directions. A third argument makes a key optional, and
// is the value that its absence means.
void keys(jobs::Installation::Child& child, auto key) {
  key("nonce", child.nonce);
  key("first_member", child.members.first);
  key("members", child.members.count);
  key("aggregator", child.is_aggregator);
}

void keys(jobs::Installation::Parent& parent, auto key) {
  key("address", parent.endpoint.address);
  key("udp_port", parent.endpoint.port);
  key("via", parent.via);
  key("nonce", parent.nonce);
  key("tree", parent.tree);
  key("child", parent.child);
}

void keys(wire::TreeParams& params, auto key) {
  key("key", params.key);
  key("first_sequence", params.first_sequence);
  key("chunk_bytes", params.chunk_bytes);
  key("window", params.window);
  key("lanes", params.lanes);
  key("reproducible", params.reproducible);
  key("wire_version", params.version, kImpliedParams.version);
  key("features", params.features, kImpliedParams.features);
  key("lease_ms", params.asked_lease_ms, kImpliedParams.asked_lease_ms);
}

void keys(jobs::Installation& tree, auto key) {
  key("job", tree.job);
  key("note", tree.note);
  keys(tree.params, key);
  key("ranks", tree.ranks);
  key("memory", tree.memory);
  key("elastic", tree.is_elastic, false);
  key("part_chunks", tree.part_chunks);
  key("children", tree.children);
  key("parent", tree.parent);
}

void keys(jobs::Installed& installed, auto key) {
  key("id", installed.id);
  key("tree", installed.tree);
  key("lease_ms", installed.lease_ms);
}

void keys(TreeView& tree, auto key) {
  keys(tree.installed, key);
  key("key", tree.key);
  key("job", tree.job);
  key("root", tree.is_root);
  key("memory_bytes", tree.memory_bytes);
  key("note", tree.note);
}

void keys(AggregatorView::Port& port, auto key) {
  key("name", port.name);
  key("address", port.address);
  key("udp_port", port.udp_port);
  key("link_up", port.is_up);
}

void keys(AggregatorView& view, auto key) {
  key("forwarding", view.is_forwarding);
  key("draining", view.is_draining);
  key("routes", view.routes);
  key("oldest_wire_version", view.oldest_wire_version, kImpliedParams.version);
  key("newest_wire_version", view.newest_wire_version, kImpliedParams.version);
  key("udp_port", view.udp_port);
  key("lanes", view.lanes);
  key("max_chunk_bytes", view.max_chunk_bytes);
  key("max_window", view.max_window);
  key("free_trees", view.free_trees);
  key("free_bytes", view.free_bytes);
  key("job_memory_bytes", view.job_memory_bytes);
  key("ports", view.ports);
  key("trees", view.trees);
  key("pinned", view.pinned);
}

void keys(Pin& pin, auto key) {
  key("source", pin.source);
  key("destination", pin.destination);
  key("tag", pin.tag);
  key("via", pin.via);
}

template <typename Item>
struct List {
  const char* name;
  std::vector<Item> items;
};

template <typename Item>
void keys(List<Item>& list, auto key) {
  key(list.name, list.items);
}

template <typename T>
json write(T& value) {
  json out;
  if constexpr (std::is_integral_v<T> || std::same_as<T, std::string>) {
    out = value;
  } else if constexpr (std::same_as<T, wire::Ipv4>) {
    out = wire::to_string(value);
  } else if constexpr (std::same_as<T, aggregate::Memory>) {
    out = name(value);
  } else if constexpr (requires { value.has_value(); }) {
    if (value) out = write(*value);
  } else if constexpr (requires { value.emplace_back(); }) {
    out = json::array();
    for (auto& item : value) out.push_back(write(item));
  } else {
    keys(value,
         [&](const char* key, auto& field, auto... /*implied*/) { out[key] = write(field); });
  }
  return out;
}

void expect(bool holds, std::string_view key, std::string_view what) {
  if (!holds) throw std::invalid_argument(fmt::format("{}: expected {}", key, what));
}

void read_word(const json& in, std::string_view key, wire::Ipv4& value) {
  const auto address = in.is_string() ? wire::parse_ipv4(in.get<std::string>()) : std::nullopt;
  expect(address.has_value(), key, "an IPv4 address");
  value = *address;
}

void read_word(const json& in, std::string_view key, aggregate::Memory& value) {
  size_t index = 0;
  while (index < kMemoryNames.size() && in != kMemoryNames[index]) ++index;
  expect(index < kMemoryNames.size(), key, "reserved, part or shared");
  value = static_cast<aggregate::Memory>(index);
}

// Unknown keys are ignored, because they may be a later release's.
template <typename T>
void read(const json& in, std::string_view key, T& value) {
  if constexpr (std::same_as<T, bool>) {
    expect(in.is_boolean(), key, "true or false");
    value = in.get<bool>();
  } else if constexpr (std::is_integral_v<T>) {
    constexpr uint64_t kMost = std::numeric_limits<T>::max();
    static const std::string range = fmt::format("a number from 0 to {}", kMost);
    expect(in.is_number_unsigned() && in.get<uint64_t>() <= kMost, key, range);
    value = static_cast<T>(in.get<uint64_t>());
  } else if constexpr (std::same_as<T, std::string>) {
    expect(in.is_string(), key, "a string");
    value = in.get<std::string>();
  } else if constexpr (requires { read_word(in, key, value); }) {
    read_word(in, key, value);
  } else if constexpr (requires { value.has_value(); }) {
    if (!in.is_null()) read(in, key, *(value = typename T::value_type{}));
  } else if constexpr (requires { value.emplace_back(); }) {
    expect(in.is_array(), key, "a list");
    for (const json& item : in) read(item, key, value.emplace_back());
  } else {
    expect(in.is_object(), key, "a JSON object");
    keys(value, [&](const char* inner, auto& field, auto... implied) {
      const json absent = json(implied...);
      read(in.contains(inner) ? in.at(inner) : absent, inner, field);
    });
  }
}

template <typename T>
std::string body_of(T value) {
  return write(value).dump(-1, ' ', false, json::error_handler_t::replace) + "\n";
}

template <typename T>
T parse(const std::string& body, T value = {}, size_t max_values = kMaxBodyValues) {
  read(json::parse(config::screen_json(body, max_values), nullptr, false), "the body", value);
  return value;
}

}  // namespace

std::string to_body(const jobs::Installation& installation) { return body_of(installation); }
std::string to_body(const jobs::Installed& installed) { return body_of(installed); }
std::string to_body(const AggregatorView& aggregator) { return body_of(aggregator); }
std::string to_body(const std::vector<Pin>& pins) { return body_of(List<Pin>{"pins", pins}); }

std::string to_body(const std::vector<TreeView>& trees) {
  return body_of(List<TreeView>{"trees", trees});
}

jobs::Installation parse_installation(const std::string& body) {
  return parse<jobs::Installation>(body);
}

jobs::Installed parse_installed(const std::string& body) { return parse<jobs::Installed>(body); }
AggregatorView parse_aggregator(const std::string& body) { return parse<AggregatorView>(body); }
std::vector<Pin> parse_pins(const std::string& body) {
  return parse(body, List<Pin>{"pins"}, kMaxPinValues).items;
}

std::vector<TreeView> parse_trees(const std::string& body) {
  return parse(body, List<TreeView>{"trees"}).items;
}

const char* name(aggregate::Memory memory) { return kMemoryNames.at(static_cast<size_t>(memory)); }

}  // namespace weir::api
