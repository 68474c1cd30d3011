// One libFuzzer program for all targets: fuzz --target=NAME [--seeds=FOLDER]
// [LIBFUZZER_ARGUMENT...]
#include <sodium.h>
#include <spdlog/spdlog.h>
#include <sys/time.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "dataplane/base/random.hpp"
#include "dataplane/base/text.hpp"
#include "tests/fuzz/target.hpp"

namespace weir::fuzz {
namespace {

// Of processor time: libFuzzer's own limit goes by the clock, and so fails on a busy machine.
constexpr itimerval kLongestRun{.it_value = {.tv_sec = 20}};

const Target* chosen = nullptr;
SplitMix64 secrets(0);

void make_secrets_predictable() {
  static randombytes_implementation predictable{
      .implementation_name = [] { return "predictable"; },
      .random = [] { return static_cast<uint32_t>(secrets.next()); },
      .buf =
          [](void* to, size_t size) {
            for (auto& each : std::span(static_cast<uint8_t*>(to), size)) each = secrets.next();
          }};
  randombytes_set_implementation(&predictable);
  require(sodium_init() >= 0, "libsodium does not start");
}

std::string_view option(std::span<char*> arguments, std::string_view name) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(name)) return argument.substr(name.size());
  }
  return {};
}

void choose(std::string_view name) {
  std::string names;
  for (const Target* target : {&kFrames, &kPackets, &kInt, &kRoce, &kControl, &kAuction, &kShell,
                               &kConfig, &kTraces, &kReleased, &kHost}) {
    if (target->name == name) chosen = target;
    names += fmt::format(" {}", target->name);
  }
  if (chosen != nullptr) return;
  std::fprintf(stderr, "fuzz: give --target=NAME, with one of:%s\n", names.c_str());
  std::exit(2);
}

bool run(wire::Bytes input) {
  restart_secrets();
  setitimer(ITIMER_PROF, &kLongestRun, nullptr);
  return chosen->run(input);
}

void write_seeds(const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  size_t number = 0;
  for (const Buffer& seed : chosen->seeds()) {
    const std::filesystem::path path = folder / fmt::format("seed-{}", number++);
    std::ofstream(path, std::ios::binary) << as_string(seed);
    require(run(seed), path.string() + " no longer gets past the first checks");
  }
}

}  // namespace

void restart_secrets() { secrets = SplitMix64(0); }

}  // namespace weir::fuzz

// NOLINTBEGIN(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int LLVMFuzzerInitialize(const int* count,
                                                                   char*** arguments) {
  using namespace weir::fuzz;
  const std::span<char*> given(*arguments, *count);
  choose(option(given, "--target="));
  spdlog::set_level(spdlog::level::off);
  make_secrets_predictable();
  std::signal(SIGPROF, [](int) { std::abort(); });
  if (const std::string_view folder = option(given, "--seeds="); !folder.empty()) {
    write_seeds(folder);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  weir::fuzz::run(std::as_bytes(std::span(data, size)));
  return 0;
}
// NOLINTEND(readability-identifier-naming)
