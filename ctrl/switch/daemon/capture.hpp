// Writes the frames that pass a switch to a pcapng file, from a thread of its own.
#pragma once

#include <atomic>
#include <cstdio>
#include <memory>
#include <mutex>
#include <thread>

#include "ctrl/switch/views.hpp"
#include "dataplane/runtime/dataplane.hpp"
#include "dataplane/runtime/tap.hpp"

namespace weir::control {

// DPDK's pcapng library knows only Ethernet devices, which memif and socket ports are not.
class Capture {
 public:
  Capture(const CaptureRequest& request, pipeline::Dataplane& dataplane);
  ~Capture() { stop(); }

  // Returns once the file is closed.
  void stop();
  CaptureView view() const;

 private:
  void write_preamble();
  void run();
  void write_frames();
  void write_block(uint32_t type, std::initializer_list<wire::Bytes> parts);

  CaptureRequest request_;
  pipeline::Dataplane& dataplane_;
  std::unique_ptr<pipeline::Tap> tap_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_;
  pipeline::Cycles started_at_;
  Duration started_since_epoch_;

  CaptureView progress_;  // The thread's own.
  bool is_done_ = false;
  mutable std::mutex mutex_;
  CaptureView published_;
  std::atomic<bool> should_stop_{false};
  std::jthread thread_;
};

}  // namespace weir::control
