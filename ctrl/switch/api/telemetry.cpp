#include "ctrl/switch/api/telemetry.hpp"

#include <rte_telemetry.h>
#include <rte_version.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <mutex>

#include "ctrl/http/json.hpp"

namespace weir::api {
namespace {

struct Command {
  const char* name;
  std::string_view path;  // A "*" stands for the parameter.
  const char* part;       // A JSON pointer into the answer: to an object, or a list of things.
  const char* help;
};

constexpr std::array<Command, 13> kCommands = {{
    {"/weir/info", "/v1/switch", "", "The switch's name, versions and state."},
    {"/weir/ports", "/v1/ports", "/ports", "The numbers of the ports."},
    {"/weir/port_info", "/v1/ports/*", "/ports/0", "A port's settings. Parameters: port"},
    {"/weir/port_stats", "/v1/ports/*/stats", "/ports/0", "A port's counters. Parameters: port"},
    {"/weir/queue", "/v1/ports/*/queue", "/ports/0", "A port's egress queue. Parameters: port"},
    {"/weir/drops", "/v1/drops", "/drops", "Dropped packets, by reason."},
    {"/weir/events", "/v1/drops", "/events", "What else happened to packets."},
    {"/weir/cores", "/v1/cores", "/cores", "The numbers of the cores."},
    {"/weir/core", "/v1/cores/*", "/cores/0", "A core's counters. Parameters: core"},
    {"/weir/memory", "/v1/memory", "", "Slot memory."},
    {"/weir/totals", "/v1/jobs", "/totals", "Counters over all jobs."},
    {"/weir/jobs", "/v1/jobs", "/jobs", "The numbers of the jobs."},
    {"/weir/job", "/v1/jobs/*", "/jobs/0", "A job's state and counters. Parameters: job"},
}};

// DPDK's callbacks take no context, and cannot be removed.
std::mutex source_lock;
const Router* source = nullptr;

void add_number(rte_tel_data* to, const std::string& key, uint64_t number) {
#if RTE_VERSION >= RTE_VERSION_NUM(23, 3, 0, 0)
  rte_tel_data_add_dict_uint(to, key.c_str(), number);
#else
  rte_tel_data_add_dict_u64(to, key.c_str(), number);
#endif
}

// Telemetry has no booleans or fractions, and its keys and strings are narrower than JSON's.
void add(rte_tel_data* to, std::string key, const Json& value) {
  constexpr std::string_view kSeconds = "_seconds";
  std::ranges::replace_if(
      key, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  if (key.ends_with(kSeconds)) {
    key.replace(key.size() - kSeconds.size(), kSeconds.size(), "_us");
    add_number(to, key, static_cast<uint64_t>(std::max(0.0, value.get<double>()) * 1e6));
  } else if (value.is_boolean()) {
    add_number(to, key, value.get<bool>() ? 1 : 0);
  } else if (value.is_number_integer()) {
    add_number(to, key, value.get<uint64_t>());
  } else if (!value.is_null() && std::ranges::none_of(value, &Json::is_structured)) {
    const std::string text =
        as_text(value.is_string() ? value.get<std::string>() : value.dump(), Charset::kAscii);
    rte_tel_data_add_dict_string(to, key.c_str(),
                                 text.substr(0, RTE_TEL_MAX_STRING_LEN - 1).c_str());
  }
}

Json ask(const Command& command, const char* parameter) {
  std::string path(command.path);
  if (const size_t star = path.find('*'); star != std::string::npos) {
    if (parameter == nullptr) return {};
    path.replace(star, 1, escape(parameter));
  }
  const std::lock_guard lock(source_lock);
  if (source == nullptr) return {};
  const Response response = source->handle({"GET", path});
  if (response.status != Status::kOk) return {};
  const Json answer = Json::parse(response.body);
  const Json::json_pointer part(command.part);
  return answer.contains(part) ? answer.at(part) : Json();
}

int answer(const char* name, const char* parameter, rte_tel_data* to) {
  const auto is_named = [&](const Command& entry) { return std::string_view(entry.name) == name; };
  const Json part = ask(*std::ranges::find_if(kCommands, is_named), parameter);
  if (part.is_null()) return -1;
  if (part.is_array()) {
    rte_tel_data_start_array(to, RTE_TEL_INT_VAL);
    for (const Json& item : part) rte_tel_data_add_array_int(to, item.at("id").get<int>());
  } else {
    rte_tel_data_start_dict(to);
    for (const auto& item : part.items()) add(to, item.key(), item.value());
  }
  return 0;
}

}  // namespace

Telemetry::Telemetry(const Router& router) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    for (const Command& command : kCommands) {
      rte_telemetry_register_cmd(command.name, answer, command.help);
    }
  });
  const std::lock_guard lock(source_lock);
  source = &router;
}

Telemetry::~Telemetry() {
  const std::lock_guard lock(source_lock);
  source = nullptr;
}

}  // namespace weir::api
