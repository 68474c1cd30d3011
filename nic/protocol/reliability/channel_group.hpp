// The channels that one thread drives. The session gives orders, and reads the group's report.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "nic/protocol/reliability/channel.hpp"

namespace weir::host {

struct Order {
  enum class Kind : uint8_t { kEnqueue, kAnnounceEpoch, kProbe };

  Kind kind = Kind::kEnqueue;
  SetId set = 0;
  uint8_t lane = 0;
  Chunks chunks;
};

class ChannelGroup {
 public:
  ChannelGroup() = default;
  ChannelGroup(const ChannelGroup&) = delete;
  ChannelGroup& operator=(const ChannelGroup&) = delete;

  void open(SetId set, const Channel::Place& place, const wire::Admit& admit, wire::Epoch epoch);
  // From then on, the group touches none of those channels' transfers.
  void close(SetId set);
  // Drops all channels, and the report.
  void clear() {
    channels_.clear();
    report = {};
  }
  // For these two, the channel must be open.
  void execute(const Order& order, Time now);
  Channel& channel(SetId set, uint8_t lane);

  // Takes a burst, and hands it to the channels in runs.
  void receive(std::span<const Arrival> burst, Time now);
  // Sends all that is due, and returns when more may be.
  Time transmit(Link& link, Time now);
  // The least of the channels' slack, or none if all are idle.
  Duration slack() const;

  Report report;

 private:
  Channel::Position horizon() const;
  Channel::Position parts_horizon() const;
  Time transmit_parts(Link& link, Time now);
  Channel* addressee(const wire::Header& header);
  // Returns how many packets it has used.
  size_t receive_run(std::span<const Arrival> burst, Time now);

  std::vector<std::unique_ptr<Channel>> channels_;
  std::vector<Channel::Result> results_;  // Of the run in hand.
  size_t first_to_transmit_ = 0;
};

// A group on another thread, as the session's thread sees it. The group sees orders and visits in
// the order in which they were made.
class RemoteGroup {
 public:
  virtual void post(const Order& order) = 0;
  // Runs this on the group's thread, and waits until it has run and the group has reported.
  virtual void visit(const std::function<void(ChannelGroup&)>& work) = 0;
  // Appends what the group has reported.
  virtual void collect(Report& report) = 0;

 protected:
  ~RemoteGroup() = default;
};

}  // namespace weir::host
