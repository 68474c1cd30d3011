#include "tools/weir/doctor/nccl.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cstdarg>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <thread>

#include "dataplane/base/printable.hpp"
#include "dataplane/base/text.hpp"
#include "nic/nccl/abi.hpp"

namespace weir::doctor {
namespace {

constexpr const char* kPluginFile = "libnccl-net-weir.so";
constexpr int kOldestNccl = 22'000;
constexpr int kFirstNcclToFindTheTuner = 22'100;

std::string nccl_setting(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

// The warnings that the plugin has logged, and the last of its other lines.
std::string plugin_warning;
std::string plugin_note;

void keep_line(nccl::LogLevel level, unsigned long, const char*, int, const char* format, ...) {
  std::array<char, 1024> buffer{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(buffer.data(), buffer.size(), format, arguments);
  va_end(arguments);
  std::string_view line = buffer.data();
  if (constexpr std::string_view kPrefix = "NET/Weir : "; line.starts_with(kPrefix)) {
    line.remove_prefix(kPrefix.size());
  }
  if (level == nccl::LogLevel::kWarn) {
    plugin_warning += (plugin_warning.empty() ? "" : "; ") + as_text(line);
  } else {
    plugin_note = as_text(line);
  }
}

std::filesystem::path path_of(void* library) {
  link_map* map = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  return map->l_name;
}

// Whether the loader looks in that folder on behalf of a library, or with null of this program.
bool is_searched(const std::filesystem::path& folder, const char* library) {
  void* const handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  Dl_serinfo sizes{};
  if (handle == nullptr || dlinfo(handle, RTLD_DI_SERINFOSIZE, &sizes) != 0) return false;
  std::vector<Dl_serinfo> room(sizes.dls_size / sizeof sizes + 1, sizes);
  dlinfo(handle, RTLD_DI_SERINFO, room.data());
  const Dl_serpath* const paths = room[0].dls_serpath;
  return std::any_of(paths, paths + sizes.dls_cnt, [&](const Dl_serpath& each) {
    std::error_code is_absent;
    return std::filesystem::equivalent(each.dls_name, folder, is_absent);
  });
}

// NCCL takes the first of the list that loads, by its own name or as libnccl-net-NAME.so.
void* find_plugin(Findings& findings) {
  const auto fail = [&](const std::string& message, const std::string& remedy) {
    findings.push_back({Level::kFailure, "nccl plugin", as_text(message), remedy});
    return nullptr;
  };
  const std::string list = nccl_setting("NCCL_NET_PLUGIN");
  const std::string name = list.substr(0, list.find(','));
  if (name.empty()) return fail("NCCL_NET_PLUGIN is not set", "set NCCL_NET_PLUGIN=weir");
  const bool is_path = name.find('/') != std::string::npos;
  const std::string file =
      is_path || name.ends_with(".so") ? name : fmt::format("libnccl-net-{}.so", name);
  void* const plugin = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (plugin == nullptr) {
    return fail(fmt::format("NCCL_NET_PLUGIN gives {}", dlerror()),
                fmt::format("set it to weir with the folder of {} in LD_LIBRARY_PATH, or to that "
                            "file's path",
                            kPluginFile));
  }
  const std::filesystem::path path = path_of(plugin);
  const auto* const net = static_cast<nccl::Net*>(dlsym(plugin, "ncclNetPlugin_v11"));
  if (net == nullptr || net->name == nullptr || std::string_view(net->name) != nccl::kPluginName) {
    return fail(fmt::format("NCCL_NET_PLUGIN gives {}, which is not Weir's", path.string()),
                "set NCCL_NET_PLUGIN=weir, and name the other plugin in WEIR_NCCL_NET");
  }
  // In a build folder, this program has a library path of its own.
  const std::filesystem::path folder = std::filesystem::canonical(path.parent_path());
  if (!is_path && is_searched(folder, nullptr) && !is_searched(folder, "libc.so.6")) {
    return fail(fmt::format("{} is not on NCCL's library path", kPluginFile),
                fmt::format("add {} to LD_LIBRARY_PATH", folder.string()));
  }
  findings.push_back({Level::kOk, "nccl plugin", as_text("NCCL will load " + path.string())});
  return plugin;
}

Finding check_release() {
  void* const library = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_LOCAL);
  const auto get_version = reinterpret_cast<nccl::Entry<int*>>(
      library != nullptr ? dlsym(library, "ncclGetVersion") : nullptr);
  int version = 0;
  if (get_version == nullptr || get_version(&version) != nccl::Result::kSuccess) {
    return {Level::kOk, "nccl",
            "none is on the library path; a framework's own must be 2.20 or later"};
  }
  const std::string found = fmt::format("{} is {}.{}.{}", as_text(path_of(library).string()),
                                        version / 10'000, version / 100 % 100, version % 100);
  if (version < kOldestNccl) {
    return {Level::kWarning, "nccl", found + ", which cannot load the plugin",
            "use NCCL 2.20 or later; a framework may bring its own"};
  }
  if (version < kFirstNcclToFindTheTuner && nccl_setting("NCCL_TUNER_PLUGIN").empty()) {
    return {Level::kWarning, "nccl", found + ", which does not look for the plugin's tuner",
            fmt::format("set NCCL_TUNER_PLUGIN={}", kPluginFile)};
  }
  return {Level::kOk, "nccl", found};
}

Findings check_settings() {
  Findings findings;
  const auto add = [&](Level level, const char* name, const char* effect, const char* remedy) {
    findings.push_back({level, "nccl env",
                        fmt::format("{} is '{}', {}", name, as_text(nccl_setting(name)), effect),
                        remedy});
  };
  if (std::strtol(nccl_setting("NCCL_COLLNET_ENABLE").c_str(), nullptr, 0) != 1) {
    add(Level::kFailure, "NCCL_COLLNET_ENABLE", "so no sum goes through Weir", "set it to 1");
  }
  if (const std::string net = nccl_setting("NCCL_NET");
      !net.empty() && strcasecmp(net.c_str(), nccl::kPluginName) != 0) {
    add(Level::kFailure, "NCCL_NET", "so NCCL passes the plugin over", "unset it");
  }
  for (const char* name : {"NCCL_ALGO", "NCCL_PROTO"}) {
    if (nccl_setting(name).empty()) continue;
    add(Level::kWarning, name, "which limits the tuner's choice",
        "unset it, or leave allreduce CollNetChain with Simple, and a ring for all else");
  }
  const std::string tuner = nccl_setting("NCCL_TUNER_PLUGIN");
  if (tuner.empty() ? dlopen("libnccl-tuner.so", RTLD_LAZY | RTLD_LOCAL) != nullptr
                    : !tuner.ends_with(kPluginFile) && tuner != "weir") {
    add(Level::kWarning, "NCCL_TUNER_PLUGIN", "and Weir's tuner will not be the one that runs",
        "set it to libnccl-net-weir.so");
  }
  if (findings.empty()) findings.push_back({Level::kOk, "nccl env", "CollNet is enabled"});
  return findings;
}

Findings check_net(const Machine& machine, const nccl::Net& net) {
  Findings findings{{Level::kOk, "nccl net", plugin_note}};
  nccl::Properties properties{};
  net.get_properties(0, &properties);
  std::error_code has_none;
  if (nccl_setting("WEIR_NCCL_NET").empty()) {
    if (!std::filesystem::is_empty(machine.locate("/sys/class/infiniband"), has_none) &&
        !has_none) {
      findings.push_back({Level::kWarning, "nccl rdma",
                          "this host has RDMA devices, and the plugin's TCP replaces NCCL's RDMA",
                          "name an RDMA net plugin in WEIR_NCCL_NET"});
    }
    return findings;
  }
  if (properties.ptr_support != nccl::kHostMemory) {
    findings.push_back({Level::kWarning, "nccl rdma",
                        "NCCL turns GPUDirect off in a communicator that has Weir's CollNet",
                        "give communicators that need it the net name IB"});
  }
  if (nccl_setting("WEIR_NCCL_GBPS").empty()) {
    findings.push_back(
        {Level::kWarning, "nccl tuner",
         fmt::format("it assumes that Weir keeps up with {:g} Gbit/s", properties.speed / 1e3),
         "set WEIR_NCCL_GBPS to the rate that `weir bench allreduce` reaches"});
  }
  return findings;
}

bool sums_through(const nccl::CollNet& collnet, void* context) {
  constexpr nccl::Result kOk = nccl::Result::kSuccess;
  std::array<char, nccl::kHandleBytes> own{};
  void* handle = own.data();
  void* listener = nullptr;
  void* job = nullptr;
  if (collnet.listen(context, 0, handle, &listener) != kOk ||
      collnet.connect(&handle, 1, 0, listener, &job) != kOk) {
    return false;
  }
  collnet.close_listen(listener);
  std::vector<int32_t> input(8192);
  std::vector<int32_t> output(input.size());
  std::iota(input.begin(), input.end(), 1);
  void* request = nullptr;
  nccl::Result result =
      collnet.iallreduce(job, input.data(), output.data(), input.size(), nccl::Type::kI32,
                         nccl::Op::kSum, nullptr, nullptr, &request);
  for (int is_done = 0; result == kOk && is_done == 0; std::this_thread::yield()) {
    result = collnet.test(request, &is_done, nullptr);
  }
  collnet.close_coll(job);
  if (result == kOk && output != input) plugin_warning = "the sum is wrong";
  return result == kOk && output == input;
}

Finding check_collnet(const nccl::CollNet& collnet, bool can_reach_switch) {
  void* context = nullptr;
  plugin_warning.clear();
  setenv("WEIR_RANK_TREES", "off", 1);  // Or the sum might do without the switch.
  if (collnet.init(&context, 0, keep_line) != nccl::Result::kSuccess ||
      (can_reach_switch && !sums_through(collnet, context))) {
    return {Level::kFailure, "nccl collnet", plugin_warning,
            "correct that, or NCCL goes on without the switch"};
  }
  if (!can_reach_switch) {
    return {Level::kWarning, "nccl collnet", "no sum was tried",
            "first mend the path to the switch"};
  }
  return {Level::kOk, "nccl collnet", "the plugin has summed through the switch"};
}

}  // namespace

void load_nccl_files() {
  std::string own = nccl_setting("NCCL_CONF_FILE");
  if (const passwd* const user = getpwuid(getuid()); own.empty() && user != nullptr) {
    own = fmt::format("{}/.nccl.conf", user->pw_dir);
  }
  for (const std::string& path : {own, std::string("/etc/nccl.conf")}) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      const size_t equals = line.find('=');
      if (line.starts_with('#') || equals == std::string::npos) continue;
      setenv(line.substr(0, equals).c_str(), line.substr(equals + 1).c_str(), 0);
    }
  }
}

Findings check_nccl(const Machine& machine, bool can_reach_switch) {
  Findings findings = check_settings();
  findings.push_back(check_release());
  void* const plugin = find_plugin(findings);
  if (plugin == nullptr) return findings;
  const auto& net = *static_cast<nccl::Net*>(dlsym(plugin, "ncclNetPlugin_v11"));
  const auto& collnet = *static_cast<nccl::CollNet*>(dlsym(plugin, "ncclCollNetPlugin_v11"));
  nccl::CommConfig config;
  void* context = nullptr;
  if (net.init(&context, 0, &config, keep_line, nullptr) != nccl::Result::kSuccess) {
    findings.push_back({Level::kFailure, "nccl net", plugin_warning,
                        "correct that, or NCCL goes on without the plugin"});
    return findings;
  }
  std::ranges::copy(check_net(machine, net), std::back_inserter(findings));
  findings.push_back(check_collnet(collnet, can_reach_switch));
  net.finalize(context);
  return findings;
}

}  // namespace weir::doctor
