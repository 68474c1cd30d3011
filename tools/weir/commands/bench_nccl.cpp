#include "tools/weir/commands/bench_nccl.hpp"

#include "ctrl/config/spelling.hpp"
#include "dataplane/base/text.hpp"

namespace weir::tools {
namespace {

struct NcclFlag {
  std::string_view names;
  std::string_view neutral;  // Empty if every value is refused.
  std::string_view reason;
};

constexpr std::string_view kOneRank = "a process is one rank; `weir run -n N` starts more";
constexpr std::string_view kNoKernels = "Weir runs no GPU kernels";
constexpr std::string_view kOnlyMean = "only the mean of the calls is timed";
constexpr auto kNcclFlags = std::to_array<NcclFlag>({
    {"-t,--nthreads", "1", kOneRank},
    {"-g,--ngpus", "1", kOneRank},
    {"-y,--stream_null", "0", "there are no CUDA streams"},
    {"-G,--cudagraph", "0", "there are no CUDA graphs"},
    {"-C,--report_cputime", "0", "all times are taken on the host, up to a call's end"},
    {"-S,--report_timestamps", "0",
     "rows have no timestamps; each is flushed, so `ts` can add them"},
    {"-J,--output_file", "", "nccl-tests' JSON describes GPUs; --json prints Weir's own"},
    {"-x,--cta_policy", "0", kNoKernels},
    {"-D,--device_implementation", "0", kNoKernels},
    {"-V,--device_cta_count", "16", kNoKernels},
    {"-M,--memory", "0", "Weir takes no GPU memory"},
    {"-I,--per_iter_timing", "0", kOnlyMean},
    {"-K,--per_iter_skip", "0", kOnlyMean},
});

std::string rule_of(const NcclFlag& flag) {
  if (flag.neutral.empty()) return fmt::format("Refused: {}", flag.reason);
  return fmt::format("Only {}: {}", flag.neutral, flag.reason);
}

}  // namespace

std::vector<Option> NcclOnlyOptions::options() {
  static_assert(kNcclFlags.size() == std::tuple_size_v<decltype(values_)>);
  std::vector<Option> all;
  for (const NcclFlag& flag : kNcclFlags) {
    all.push_back({std::string(flag.names), flag.neutral.empty() ? "FILE" : "N", rule_of(flag),
                   &values_[all.size()]});
  }
  return all;
}

void NcclOnlyOptions::check() const {
  for (size_t index = 0; index < values_.size(); ++index) {
    const NcclFlag& flag = kNcclFlags[index];
    if (values_[index].empty() || values_[index] == flag.neutral) continue;
    throw UsageError(fmt::format("{} cannot be {}: {}", flag.names.substr(0, 2),
                                 config::quote(values_[index]), flag.reason));
  }
}

}  // namespace weir::tools
