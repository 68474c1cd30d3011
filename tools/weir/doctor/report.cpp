#include "tools/weir/doctor/report.hpp"

#include <sys/utsname.h>
#include <weir/weir.hpp>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <thread>
#include <vector>

#include "ctrl/config/units.hpp"
#include "dataplane/base/printable.hpp"
#include "dataplane/base/text.hpp"

namespace weir::doctor {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr size_t kSectionBytes = 16 << 10;  // Of one rank's findings.
constexpr Seconds kTimePerSize{1};
constexpr int kMostCalls = 1000;

utsname system_names() {
  utsname names{};
  uname(&names);
  return names;
}

std::string processor_of(const Machine& machine) {
  std::ifstream file(machine.locate("/proc/cpuinfo"));
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(':') + 2);
  }
  return system_names().machine;
}

std::string section_of(const Findings& findings, const std::string& who) {
  return fmt::format("{}{}\n{}\n", who, as_text(system_names().nodename), to_text(findings));
}

struct Timing {
  int calls = 0;
  double median_seconds = 0;  // Of the slowest rank.
  int32_t wrong = 0;          // Calls with a wrong value, on the rank with most.
};

// The values are small whole numbers, so that their sum is exact in any order.
Timing time_allreduce(const Comm& comm, size_t count) {
  constexpr size_t kPeriod = 251;
  std::vector<float> input(count);
  std::vector<float> expected(count);
  std::vector<float> output(count);
  const auto ranks = static_cast<size_t>(comm.size());
  for (size_t at = 0; at < count; ++at) {
    input[at] = static_cast<float>(at % kPeriod + static_cast<size_t>(comm.rank()));
    const size_t sum = ranks * (at % kPeriod) + ranks * (ranks - 1) / 2;
    expected[at] = static_cast<float>(sum);
  }
  Timing timing;
  const auto call = [&] {
    std::ranges::fill(output, -1.0F);
    comm.barrier();
    const auto start = std::chrono::steady_clock::now();
    comm.allreduce(input.data(), output.data(), count,
                   weir_op_with_format(WEIR_SUM, WEIR_FORMAT_OFF));
    const Seconds span = std::chrono::steady_clock::now() - start;
    timing.wrong += output == expected ? 0 : 1;
    return span.count();
  };
  double first = call();
  comm.allreduce(&first, &first, 1, WEIR_MAX);
  timing.calls = static_cast<int>(std::clamp<double>(kTimePerSize.count() / first, 3, kMostCalls));
  std::vector<double> spans(static_cast<size_t>(timing.calls));
  std::ranges::generate(spans, call);
  std::ranges::sort(spans);
  comm.allreduce(&spans[spans.size() / 2], &timing.median_seconds, 1, WEIR_MAX);
  comm.allreduce(&timing.wrong, &timing.wrong, 1, WEIR_MAX);
  return timing;
}

Report measure(const Comm& comm) {
  Report report{fmt::format("Allreduce of f32 on {} rank{}, by {}\n{:>10}{:>8}{:>14}{:>10}  {}\n",
                            comm.size(), comm.size() == 1 ? "" : "s", comm.transport(), "Size",
                            "Calls", "Median (us)", "Gbit/s", "Values")};
  for (const size_t bytes : {8, 64 << 10, 1 << 20, 8 << 20, 64 << 20}) {
    const Timing timing = time_allreduce(comm, bytes / sizeof(float));
    report.text += fmt::format("{:>10}{:>8}{:>14.1f}{:>10.2f}  {}\n", config::format_bytes(bytes),
                               timing.calls, timing.median_seconds * 1e6,
                               8e-9 * static_cast<double>(bytes) / timing.median_seconds,
                               timing.wrong == 0 ? "exact" : "WRONG");
    report.has_failed |= timing.wrong != 0;
    if (timing.median_seconds > kTimePerSize.count() / 4) break;  // The next would take long.
  }
  return report;
}

std::string gather_sections(const Comm& comm, const Findings& own) {
  std::string section = section_of(own, fmt::format("Rank {}, on ", comm.rank()));
  section.resize(kSectionBytes);
  std::string all(kSectionBytes * static_cast<size_t>(comm.size()), '\0');
  check(weir_allgather(comm.get(), section.data(), all.data(), kSectionBytes, WEIR_U8));
  std::erase(all, '\0');
  return all;
}

}  // namespace

Findings describe(const Machine& machine) {
  Findings findings{
      {Level::kOk, "system",
       fmt::format("Weir {} on Linux {}; {} CPUs, {}{}", weir_version(), system_names().release,
                   std::thread::hardware_concurrency(), processor_of(machine),
                   machine.has_cpu_flag("hypervisor") ? ", in a virtual machine" : "")}};
  for (const std::string& name : machine.names("/sys/class/net")) {
    const std::string folder = "/sys/class/net/" + name;
    const std::string driver = machine.link(folder + "/device/driver");
    if (driver.empty() || machine.line(folder + "/operstate") != "up") continue;
    const int64_t speed = machine.number(folder + "/speed").value_or(-1);
    findings.push_back({Level::kOk, "interface",
                        fmt::format("{}: {}, MTU {}{}", name, driver, machine.line(folder + "/mtu"),
                                    speed > 0 ? fmt::format(", {} Mbit/s", speed) : "")});
  }
  return findings;
}

Report make_report(const Findings& own) {
  try {
    const Comm comm = Comm::from_env();
    const std::string sections = gather_sections(comm, own);
    const Report measured = measure(comm);
    int32_t has_failed = has_failure(own) || measured.has_failed ? 1 : 0;
    comm.allreduce(&has_failed, &has_failed, 1, WEIR_MAX);
    return {comm.rank() == 0 ? sections + measured.text : "", has_failed != 0};
  } catch (const Error& error) {
    Findings findings = own;
    findings.push_back({Level::kFailure, "allreduce", error.what(),
                        "mend any failure above, and start a rank on each host with the same "
                        "WEIR_SWITCH"});
    return {section_of(findings, "On "), true};
  }
}

}  // namespace weir::doctor
