// The share of each call that the switches take, when ranks' trees take the rest. Every rank feeds
// it the same samples and gets the same share.
#pragma once

#include <cstdint>

namespace weir::host {

// Both kinds of tree load the hosts' links, so ranks' trees help only where the switches leave
// those room. The switches start with all, and a probe measures that room on a small part of a
// call. A share that it suggests is kept only if whole calls get faster, and so is each later step.
class SplitSearch {
 public:
  static constexpr uint32_t kWhole = 1 << 12;
  // The time of a sample that has only calls of kinds which the best share has not had.
  static constexpr uint32_t kIncomparable = 0;

  // What the calls that had share() have shown. Both are out of kWhole.
  struct Sample {
    uint32_t time = kWhole;       // Against that of such calls at the best share so far.
    uint32_t suggested = kWhole;  // By the probe, or else by how early the switches finished.
  };
  // What a sample's share was.
  enum class Verdict : uint8_t { kBest, kBetter, kWorse };

  uint32_t share() const { return share_; }
  // Whether ranks' trees are to carry a few chunks of each call, as fast as they can.
  bool is_probing() const { return is_probing_; }
  Verdict take(Sample sample);

 private:
  void on_probe(uint32_t suggested);
  void on_best(Sample sample);
  void on_gain(uint32_t suggested);
  void on_failure();
  void postpone_trial();
  void try_step(int step);
  int first_step(uint32_t suggested) const;

  uint32_t share_ = kWhole;
  uint32_t best_ = kWhole;
  bool is_probing_ = true;
  bool goes_up_ = false;   // The next trial's direction.
  bool is_leap_ = false;   // The share on trial was suggested.
  bool was_slow_ = false;  // The last sample of the best share.
  int noise_ = 0;          // The mean change between those samples.
  uint32_t pause_ = 4;     // In samples, between trials.
  uint32_t paused_ = 0;
  uint32_t postponements_ = 0;  // Since a trial was last judged.
};

}  // namespace weir::host
