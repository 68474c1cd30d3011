// Versions 1 and 2 name their choice. test_tuner.py has the later ones, behind NCCL's own loader.
#include <gtest/gtest.h>

#include "nic/nccl/exports.hpp"

namespace weir::nccl {
namespace {

using Choice = std::pair<int, int>;
constexpr Choice kNone{-1, -1};

Choice choice_v2(size_t hosts, Collective collective, size_t bytes, int has_collnet = 1) {
  void* context = nullptr;
  Choice choice = kNone;
  int channels = 0;
  EXPECT_EQ(ncclTunerPlugin_v2.init(8 * hosts, hosts, nullptr, &context), Result::kSuccess);
  ncclTunerPlugin_v2.get_coll_info(context, collective, bytes, has_collnet, 0, 1, &choice.first,
                                   &choice.second, &channels);
  ncclTunerPlugin_v2.destroy(context);
  return choice;
}

TEST(OldTuner, NamesCollNetOnlyForLargeAllreducesThatItCanDo) {
  EXPECT_EQ(choice_v2(4, Collective::kAllreduce, 1 << 20), Choice(kCollNetChain, kSimple));
  EXPECT_EQ(choice_v2(4, Collective::kAllreduce, 1 << 20, 0), kNone);
  EXPECT_EQ(choice_v2(4, Collective::kAllreduce, 4), Choice(kTree, kLl));
  EXPECT_EQ(choice_v2(2, Collective::kAllreduce, 1 << 20), Choice(kRing, kSimple));
  EXPECT_EQ(choice_v2(4, Collective::kAllgather, 1 << 20), Choice(kRing, kSimple));
  EXPECT_EQ(choice_v2(4, Collective::kReduceScatter, 1 << 20), Choice(kRing, kSimple));
  EXPECT_EQ(choice_v2(4, Collective::kBroadcast, 1 << 20), kNone);
  EXPECT_EQ(choice_v2(1, Collective::kAllreduce, 1 << 20), kNone);
}

TEST(OldTuner, VersionOneChoosesTheSameWhateverCommunicatorCameLast) {
  ncclTunerPlugin_v1.init(32, 4, nullptr);
  ncclTunerPlugin_v1.init(8, 1, nullptr);
  Choice choice = kNone;
  int channels = 0;
  ncclTunerPlugin_v1.get_coll_info(Collective::kAllreduce, 1 << 20, 1, 0, 1, &choice.first,
                                   &choice.second, &channels);
  EXPECT_EQ(choice, Choice(kCollNetChain, kSimple));
}

}  // namespace
}  // namespace weir::nccl
