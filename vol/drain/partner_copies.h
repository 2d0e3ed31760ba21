// Sends copies of staged chunks to other hosts, so that they outlive their own.
#pragma once

#include "vol/state/session.h"

namespace hcompress::vol {

// Collective, once all is reserved and before a commit. A chunk that is still short of copies afterwards is urgent.
// Those whose replication is asynchronous wait for the close.
void send_partner_copies(File& file, bool is_closing);

}  // namespace hcompress::vol
