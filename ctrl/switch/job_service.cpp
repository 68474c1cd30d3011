#include "ctrl/switch/job_service.hpp"

#include "ctrl/switch/log.hpp"
#include "dataplane/wire/control.hpp"

namespace weir::control {

using pipeline::Errand;

JobService::JobService(const jobs::Policy& policy, pipeline::Dataplane& dataplane)
    : dataplane_(dataplane), registry_(policy, dataplane.settings.cores, dataplane.trees, *this) {}

void JobService::read_mail(Time now) {
  dataplane_.job_mail.drain([&](pipeline::Packet mail) {
    const pipeline::Note& note = pipeline::note_of(*mail);
    const wire::Bytes bytes = pipeline::bytes_of(*mail);
    if (note.errand == Errand::kFault) {
      registry_.handle(wire::load<aggregate::Fault>(bytes.data()), now);
    } else {
      dataplane_.control_counters().ports[note.path.port].count(
          registry_.receive(note.path, note.lane, bytes, now));
    }
  });
}

void JobService::send(const wire::Path& path, uint16_t lane, wire::Bytes datagram) {
  dataplane_.post(lane, {.path = path, .errand = Errand::kAnswer}, dataplane_.pools.copy(datagram));
}

uint64_t JobService::random() { return wire::random_secret(); }

void JobService::log(std::string_view line) { log_info(line); }

}  // namespace weir::control
