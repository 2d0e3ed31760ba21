// Files in a Redis or Valkey server, so that it is a tier like any directory.
//
// They differ from a directory's in two ways: a file that is removed is gone at once, also for whoever has it open,
// and a sync does nothing, so they last as long as the server's own data does.
#pragma once

#include "tiers/fs/storage.h"

namespace hcompress::tiers {

// Paths that stand for a server lead to that, and all others to posix_storage().
Storage& default_storage();

}  // namespace hcompress::tiers
