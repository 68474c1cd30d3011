// Connects each thread's transport to the lanes that the thread serves.
#pragma once

#include <deque>
#include <functional>

#include "nic/library/channel_thread.hpp"

namespace weir::host {

class ThreadConnector final : public Connector {
 public:
  // Both must outlive it.
  ThreadConnector(Transport& own, std::deque<ChannelThread>& others) : own_(own), others_(others) {}

  // A thread that serves none of the tree's lanes is asked for none.
  void connect(const Request& request) override {
    for (ChannelThread& other : others_) other.start();
    const size_t lanes = request.admit.params.lanes;
    for_each([&](Connector& connector, size_t thread) {
      Request share = request;
      share.lanes = 0;
      for (size_t lane = 0; lane < lanes; ++lane) {
        if (thread_of(request.tree, lanes, lane, others_.size() + 1) == thread) {
          share.lanes |= uint64_t{1} << lane;
        }
      }
      connector.connect(share);
    });
  }

  // The worst of the threads' states.
  State state(uint64_t nonce) const override {
    State worst{State::Kind::kConnected};
    for_each([&](const Connector& connector, size_t /*thread*/) {
      const State own = connector.state(nonce);
      if (worst.kind != State::Kind::kFailed && own.kind != State::Kind::kConnected) worst = own;
    });
    return worst;
  }

  void close(uint64_t nonce) override {
    for_each([&](Connector& connector, size_t /*thread*/) { connector.close(nonce); });
  }

 private:
  void for_each(const std::function<void(Connector&, size_t thread)>& work) const {
    work(*own_.connector(), 0);
    for (size_t index = 0; index < others_.size(); ++index) {
      ChannelThread& other = others_[index];
      other.visit(
          [&](ChannelGroup& /*group*/) { work(*other.transport().connector(), index + 1); });
    }
  }

  Transport& own_;
  std::deque<ChannelThread>& others_;
};

}  // namespace weir::host
