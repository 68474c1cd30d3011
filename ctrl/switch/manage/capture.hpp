// Writes the frames that pass through a switch to a pcapng file.
#pragma once

#include <memory>
#include <mutex>

#include "ctrl/switch/daemon/assembly.hpp"
#include "ctrl/switch/views.hpp"

namespace weir::control {

class Capture;

// Runs one capture at a time, and remembers how the last one went.
class CaptureManager {
 public:
  explicit CaptureManager(pipeline::Dataplane& dataplane);
  ~CaptureManager();

  void start(const CaptureRequest& request);
  // Closes the file, if the capture is still running.
  CaptureView stop();
  CaptureView view() const;

 private:
  pipeline::Dataplane& dataplane_;
  mutable std::mutex mutex_;
  std::unique_ptr<Capture> capture_;
};

}  // namespace weir::control
