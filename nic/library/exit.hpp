// A program may exit without destroying its communicators. Other ranks may then still need this
// one for results that they lack, so the exit waits for them as weir_comm_destroy does.
#pragma once

namespace weir::host {

class Communicator;

void leave_at_exit(Communicator* communicator);
void cancel_leave_at_exit(Communicator* communicator);

}  // namespace weir::host
