#include "ctrl/switch/manage/capture.hpp"

#include <fcntl.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <stdexcept>

#include "ctrl/switch/manage/port_manager.hpp"
#include "dataplane/base/system_call.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/dpdk/eal.hpp"
#include "dataplane/runtime/dataplane.hpp"
#include "dataplane/runtime/tap.hpp"

namespace weir::control {
namespace {

constexpr uint32_t kSectionBlock = 0x0a0d0d0a;
constexpr uint32_t kInterfaceBlock = 1;
constexpr uint32_t kPacketBlock = 6;

struct Section {
  uint32_t byte_order = 0x1a2b3c4d;
  uint16_t major = 1;
  uint16_t minor = 0;
  uint64_t bytes = UINT64_MAX;  // Unknown.
};

struct Interface {
  uint16_t link_type = 1;  // Ethernet.
  uint16_t reserved = 0;
  uint32_t snap_bytes = 0;
};

struct PacketHeader {
  uint32_t interface = 0;
  uint32_t time_high = 0;
  uint32_t time_low = 0;
  uint32_t kept_bytes = 0;
  uint32_t frame_bytes = 0;
};

struct Option {
  uint16_t code = 0;
  uint16_t bytes = 0;
};

constexpr uint16_t kNameOption = 2;
constexpr Option kTimeUnitOption{9, 1};
constexpr uint8_t kNanoseconds = 9;
constexpr Option kFlagsOption{2, 4};
constexpr uint32_t kInbound = 1;
constexpr uint32_t kOutbound = 2;
constexpr Option kEndOfOptions{};

constexpr size_t padding_after(size_t bytes) { return (4 - bytes % 4) % 4; }

FILE* create(const std::string& path) {
  // Only the owner may read the file, because the frames hold job keys.
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0) throw_errno("cannot create " + path);
  return fdopen(descriptor, "w");
}

}  // namespace

// Writes one file, from its own thread. DPDK's pcapng library is of no use here, since it knows
// only ethdevs, which memif and socket ports are not.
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

  CaptureView progress_;  // Only the capture's thread uses it.
  bool is_done_ = false;
  mutable std::mutex mutex_;
  CaptureView published_;
  std::atomic<bool> should_stop_{false};
  std::jthread thread_;
};

Capture::Capture(const CaptureRequest& request, pipeline::Dataplane& dataplane)
    : request_(request),
      dataplane_(dataplane),
      tap_(std::make_unique<pipeline::Tap>(
          dataplane.settings.cores, request.port,
          request.snap_bytes == 0 ? UINT32_MAX : request.snap_bytes)),
      file_(create(request.path), &fclose),
      started_at_(rte_rdtsc()),
      started_since_epoch_(std::chrono::system_clock::now().time_since_epoch()),
      progress_{.running = true, .path = request.path},
      published_(progress_) {
  write_preamble();
  dataplane.tap = tap_.get();
  dataplane.rcu.synchronize();  // Every core now sees the tap.
  thread_ = dpdk::start_thread("weir-capture", [this] { run(); });
}

void Capture::stop() {
  should_stop_ = true;
  if (thread_.joinable()) thread_.join();
}

CaptureView Capture::view() const {
  const std::lock_guard lock(mutex_);
  return published_;
}

void Capture::run() {
  const auto publish = [this] {
    const std::lock_guard lock(mutex_);
    published_ = progress_;
  };
  while (!is_done_ && !should_stop_) {
    write_frames();
    publish();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  dataplane_.tap = nullptr;
  dataplane_.rcu.synchronize();
  write_frames();
  tap_.reset();
  if (fclose(file_.release()) != 0 && progress_.error.empty()) {
    progress_.error = std::generic_category().message(errno);
  }
  progress_.running = false;
  publish();
}

void Capture::write_preamble() {
  write_block(kSectionBlock, {wire::bytes_of(Section{})});
  for (const auto& port : dataplane_.ports) {
    const std::string& name = dataplane_.topology.port(port->id()).name;
    write_block(kInterfaceBlock,
                {wire::bytes_of(Interface{.snap_bytes = request_.snap_bytes}),
                 wire::bytes_of(Option{kNameOption, static_cast<uint16_t>(name.size())}),
                 std::as_bytes(std::span(name)), wire::bytes_of(kTimeUnitOption),
                 wire::bytes_of(kNanoseconds), wire::bytes_of(kEndOfOptions)});
  }
}

void Capture::write_frames() {
  if (!is_done_) progress_.missed = tap_->missed();
  tap_->drain([this](const pipeline::Tap::Record& record, wire::Bytes frame) {
    if (is_done_) return;
    const auto time = static_cast<uint64_t>(
        (started_since_epoch_ + pipeline::to_duration(record.time - started_at_)).count());
    const PacketHeader header{record.port, static_cast<uint32_t>(time >> 32),
                              static_cast<uint32_t>(time), static_cast<uint32_t>(frame.size()),
                              record.frame_bytes};
    write_block(kPacketBlock, {wire::bytes_of(header), frame, wire::bytes_of(kFlagsOption),
                               wire::bytes_of(record.is_inbound ? kInbound : kOutbound),
                               wire::bytes_of(kEndOfOptions)});
    ++progress_.packets;
    is_done_ |= progress_.packets >= request_.max_packets || progress_.bytes >= request_.max_bytes;
  });
}

// Each part is padded to four bytes.
void Capture::write_block(uint32_t type, std::initializer_list<wire::Bytes> parts) {
  uint32_t total = 3 * sizeof(uint32_t);
  for (const wire::Bytes part : parts) total += part.size() + padding_after(part.size());
  const auto write = [this](wire::Bytes bytes) {
    if (fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size()) return;
    progress_.error = std::generic_category().message(errno);
    is_done_ = true;
  };
  write(wire::bytes_of(type));
  write(wire::bytes_of(total));
  for (const wire::Bytes part : parts) {
    write(part);
    write(wire::bytes_of(uint32_t{0}).first(padding_after(part.size())));
  }
  write(wire::bytes_of(total));
  progress_.bytes += total;
}

CaptureManager::CaptureManager(pipeline::Dataplane& dataplane) : dataplane_(dataplane) {}

CaptureManager::~CaptureManager() = default;

void CaptureManager::start(const CaptureRequest& request) {
  const std::lock_guard lock(mutex_);
  if (request.port) port_at(dataplane_, *request.port);
  if (capture_ && capture_->view().running) {
    throw std::invalid_argument(fmt::format("a capture to {} is running", capture_->view().path));
  }
  if (request.max_packets == 0 || request.max_bytes == 0) {
    throw std::invalid_argument("a capture's limits must be above 0");
  }
  capture_ = std::make_unique<Capture>(request, dataplane_);
}

CaptureView CaptureManager::stop() {
  const std::lock_guard lock(mutex_);
  if (!capture_) throw std::invalid_argument("no capture was started");
  capture_->stop();
  return capture_->view();
}

CaptureView CaptureManager::view() const {
  const std::lock_guard lock(mutex_);
  return capture_ ? capture_->view() : CaptureView{};
}

}  // namespace weir::control
