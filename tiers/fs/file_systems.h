// What kind of file system a path is on. One that cannot be examined counts as an ordinary local one.
#pragma once

#include <cstdint>
#include <string>

namespace hcompress::tiers {

bool is_on_network(const std::string& path);
bool is_on_nfs(const std::string& path);
// Known to give a read on one host what a write on another has just left.
bool is_coherent_between_hosts(const std::string& path);
bool records_access_times(const std::string& path);
// Whether another file may share its blocks, as after `cp --reflink`, which reads nothing.
bool may_have_clone(const std::string& path);
// Lustre's, for the far end of the file; 0 elsewhere.
uint64_t stripe_size(const std::string& path);

}  // namespace hcompress::tiers
