#include "nic/dpu/handover.hpp"

#include <fcntl.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <fstream>
#include <stdexcept>

#include "dataplane/base/system_call.hpp"
#include "dataplane/base/text.hpp"

namespace weir::dpu {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr int kRecordVersion = 1;

// Open vSwitch remembers a taken port through a power cut, so the record must too.
void write_record(const fs::path& record, const std::vector<Command>& commands) {
  const std::string text = Json{{"version", kRecordVersion}, {"release", commands}}.dump() + '\n';
  const fs::path folder = fs::absolute(record).parent_path();
  const std::string draft = record.string() + ".new";
  const std::string action = "write " + record.string();
  fs::create_directories(folder);
  const Descriptor file(
      checked(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), action));
  for (std::string_view left = text; !left.empty();) {
    left.remove_prefix(checked(write(file.get(), left.data(), left.size()), action));
  }
  checked(fsync(file.get()), action);
  fs::rename(draft, record);
  checked(fsync(Descriptor(checked(open(folder.c_str(), O_RDONLY | O_CLOEXEC), action)).get()),
          action);
}

std::vector<Command> read_record(const fs::path& record) {
  std::ifstream file(record);
  if (!file) throw_errno("cannot read " + record.string());
  size_t values = 0;
  const auto check_limits = [&](int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
    if (depth < 8 && ++values < 500'000) return true;
    throw std::runtime_error(record.string() + " is too large or deep for a record of taken ports");
  };
  try {
    const Json json = Json::parse(file, check_limits);
    if (json.at("version") != kRecordVersion) {
      throw std::runtime_error(fmt::format("{} has version {}, and this program reads version {}",
                                           record.string(), json["version"].dump(),
                                           kRecordVersion));
    }
    return json.at("release");
  } catch (const Json::exception& error) {
    throw std::runtime_error(
        fmt::format("{} is not a record of taken ports: {}", record.string(), error.what()));
  }
}

}  // namespace

std::vector<PortOwner> take_ports(const std::vector<std::string>& interfaces,
                                  const fs::path& record, const Runner& run) {
  release_ports(record, run);
  std::vector<PortOwner> owners;
  std::vector<Command> release;
  for (const std::string& interface : interfaces) {
    const PortOwner& owner = owners.emplace_back(find_owner(interface, run));
    release.insert(release.end(), owner.release.begin(), owner.release.end());
  }
  write_record(record, release);
  try {
    for (const PortOwner& owner : owners) {
      for (const Command& command : owner.take) run(command);
    }
  } catch (const std::runtime_error& first) {
    try {
      release_ports(record, run);
    } catch (const std::runtime_error& second) {
      throw std::runtime_error(fmt::format("{}\n{}", first.what(), second.what()));
    }
    throw;
  }
  return owners;
}

bool release_ports(const fs::path& record, const Runner& run) {
  if (!fs::exists(record)) return false;
  std::string failures;
  for (const Command& command : read_record(record)) {
    try {
      run(command);
    } catch (const std::runtime_error& error) {
      failures += fmt::format("\n  {}", error.what());
    }
  }
  if (!failures.empty()) {
    throw std::runtime_error(fmt::format(
        "not every port is as it was; mend the cause and try again, or remove {} to forget them:{}",
        record.string(), failures));
  }
  return fs::remove(record);
}

}  // namespace weir::dpu
