// Who staged a file's data: one process, for one opening of that file. It is in the name of all that it stores.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hcompress::tiers {

using Owner = uint64_t;
inline constexpr Owner kNobody = 0;

// Random, but for 16 bits that stand for this host.
Owner new_owner();
// Chunk IDs count up from 24 more such bits, so that a marker alone tells thousands of hosts apart.
uint64_t first_chunk_id();
bool is_of_host(Owner owner, uint64_t chunk_id, std::string_view host);

// Files of every format version start with this, and count against a tier's capacity.
inline constexpr std::string_view kFilePrefix = "hcompress-v";

// Of this user's files of one kind, which belong to no owner.
std::string user_prefix(std::string_view kind);

std::string scratch_prefix(std::string_view host);
std::string new_scratch_name(Owner owner);
// Nothing unless `name` is that of a scratch file.
std::optional<Owner> owner_of_scratch(std::string_view name);

// Of the journals of one destination file, or of all.
std::string journal_prefix(std::optional<uint64_t> inode = std::nullopt);
std::string journal_name(uint64_t inode, Owner owner);
std::optional<Owner> owner_of_journal(std::string_view name);

}  // namespace hcompress::tiers
