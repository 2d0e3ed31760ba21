#include "vol/file_format/filter_removal.h"

#include <algorithm>
#include <optional>

#include "engine/encode/compress.h"
#include "engine/transaction/atomic_file.h"
#include "vol/file_format/superblock.h"

namespace hcompress::vol {
namespace {

constexpr uint16_t kLayoutMessage = 0x08;
constexpr uint16_t kFiltersMessage = 0x0B;
constexpr uint16_t kContinuationMessage = 0x10;
constexpr uint8_t kSharedMessage = 0x02;
constexpr size_t kSignatureSize = 4;

struct OtherFormat : std::exception {};

void require(bool holds) {
  if (!holds) throw OtherFormat();
}

// A copy of some of the file, to be changed and written back.
struct Block {
  uint64_t address = 0;
  std::vector<uint8_t> bytes;

  Block() = default;
  Block(tiers::File& file, uint64_t from, uint64_t size) : address(from) {
    require(size <= file.status().size);
    bytes.resize(size);
    file.read(address, bytes);
  }

  template <typename Number>
  Number at(size_t offset) const {
    require(offset + sizeof(Number) <= bytes.size());
    return load<Number>(&bytes[offset]);
  }

  bool starts_with(std::string_view signature) const {
    return std::equal(signature.begin(), signature.end(), bytes.begin());
  }
};

struct Leaf {
  static constexpr size_t kHeadSize = 24;

  Block node;
  size_t entry_size;  // a key, which starts with the chunk's size and filter mask, and then its address
  size_t chunk_bytes;
};

class FilteredDataset {
 public:
  FilteredDataset(tiers::File& file, const Token& token) : file_(file) {
    read_header(load<uint64_t>(token.data()));
    require(!without_filter.bytes.empty() && has_layout_);
  }

  Block without_filter;  // the part of its header that names the filter, as it is to be
  std::vector<Leaf> leaves;

 private:
  void read_header(uint64_t address) {
    const Block start(file_, address, 40);
    has_checksums_ = start.starts_with("OHDR");
    size_t prefix = 16;
    uint64_t size = start.at<uint32_t>(8);
    if (has_checksums_) {
      // Times, limits for attributes and the order of messages are there by a flag each.
      const auto flags = start.at<uint8_t>(5);
      const size_t size_at = 6 + ((flags & 0x20) != 0 ? 16 : 0) + ((flags & 0x10) != 0 ? 4 : 0);
      const size_t width = size_t{1} << (flags & 3);
      size = start.at<uint64_t>(size_at) << (64 - 8 * width) >> (64 - 8 * width);
      prefix = size_at + width;
      message_head_ = (flags & 0x04) != 0 ? 6 : 4;
    }
    require(start.at<uint8_t>(has_checksums_ ? kSignatureSize : 0) == (has_checksums_ ? 2 : 1));
    read_messages(Block(file_, address, prefix + size + checksum_size()), prefix);
  }

  size_t checksum_size() const { return has_checksums_ ? sizeof(uint32_t) : 0; }

  static uint32_t checksum_of(const Block& block) { return lookup3({block.bytes.begin(), block.bytes.end() - 4}); }

  void read_messages(Block block, size_t at) {
    require(block.bytes.size() >= at + checksum_size());
    const size_t end = block.bytes.size() - checksum_size();
    require(!has_checksums_ || block.at<uint32_t>(end) == checksum_of(block));
    const size_t type_size = has_checksums_ ? 1 : 2;
    std::optional<std::pair<size_t, size_t>> filters;
    while (at + message_head_ <= end) {
      const uint16_t type = has_checksums_ ? block.at<uint8_t>(at) : block.at<uint16_t>(at);
      const size_t body = at + message_head_;
      const size_t next = body + block.at<uint16_t>(at + type_size);
      require(next <= end);
      if (type == kLayoutMessage) read_layout(block, body);
      if (type == kContinuationMessage) {
        read_messages(Block(file_, block.at<uint64_t>(body), block.at<uint64_t>(body + 8)),
                      has_checksums_ ? kSignatureSize : 0);
      }
      if (type == kFiltersMessage) {
        require((block.at<uint8_t>(at + type_size + 2) & kSharedMessage) == 0);
        filters = {at, next};
      }
      at = next;
    }
    if (!filters) return;

    // It becomes a message of type 0, which is free space. That goes last and takes in any gap after the messages,
    // since HDF5 refuses a block that has both.
    std::vector<uint8_t>& bytes = block.bytes;
    const size_t free_at =
        std::copy(bytes.data() + filters->second, bytes.data() + at, &bytes[filters->first]) - bytes.data();
    std::fill(&bytes[free_at], bytes.data() + end, 0);
    store(&bytes[free_at + type_size], static_cast<uint16_t>(end - free_at - message_head_));
    if (has_checksums_) store(&bytes[end], checksum_of(block));
    without_filter = std::move(block);
  }

  // Version 3, chunked; the number of axes, of which the element is one; the index; and the chunk's sides.
  void read_layout(const Block& block, size_t at) {
    require(block.at<uint8_t>(at) == 3 && block.at<uint8_t>(at + 1) == 2);
    const size_t axes = block.at<uint8_t>(at + 2);
    size_t chunk_bytes = 1;
    for (size_t axis = 0; axis < axes; ++axis) chunk_bytes *= block.at<uint32_t>(at + 11 + 4 * axis);
    has_layout_ = true;
    if (const auto root = block.at<uint64_t>(at + 3); root != UINT64_MAX) read_node(root, 16 + 8 * axes, chunk_bytes);
  }

  void read_node(uint64_t address, size_t entry_size, size_t chunk_bytes) {
    const Block head(file_, address, Leaf::kHeadSize);
    require(head.starts_with("TREE\1"));
    Block node(file_, address, Leaf::kHeadSize + head.at<uint16_t>(6) * entry_size);
    if (head.at<uint8_t>(5) == 0) return leaves.push_back({std::move(node), entry_size, chunk_bytes});
    for (size_t end = Leaf::kHeadSize + entry_size; end <= node.bytes.size(); end += entry_size)
      read_node(node.at<uint64_t>(end - 8), entry_size, chunk_bytes);
  }

  tiers::File& file_;
  bool has_checksums_ = false;
  size_t message_head_ = 8;
  bool has_layout_ = false;
};

// Leaves the new entries in `leaf`, marked as having skipped the filter.
void append_unfiltered(tiers::File& file, Leaf& leaf) {
  std::vector<uint8_t>& bytes = leaf.node.bytes;
  Buffer elements(leaf.chunk_bytes);
  for (size_t at = Leaf::kHeadSize; at < bytes.size(); at += leaf.entry_size) {
    if (leaf.node.at<uint32_t>(at + 4) != 0) continue;
    const size_t address_at = at + leaf.entry_size - 8;
    engine::decompress(Block(file, leaf.node.at<uint64_t>(address_at), leaf.node.at<uint32_t>(at)).bytes, elements);
    const uint64_t end = file.status().size;
    file.write(end, elements);
    store(&bytes[at], static_cast<uint32_t>(elements.size()));
    store(&bytes[at + 4], uint32_t{1});
    store(&bytes[address_at], end);
  }
}

}  // namespace

bool remove_filter(tiers::File& file, const std::string& directory, std::span<const Token> datasets) {
  if (!can_be_extended(file)) return false;
  std::vector<Leaf> leaves;
  std::vector<Block> headers;
  try {
    for (const Token& token : datasets) {
      FilteredDataset dataset(file, token);
      std::ranges::move(dataset.leaves, std::back_inserter(leaves));
      headers.push_back(std::move(dataset.without_filter));
    }
  } catch (const OtherFormat&) {
    return false;
  }

  const uint64_t old_size = file.status().size;
  try {
    for (Leaf& leaf : leaves) append_unfiltered(file, leaf);
    file.sync();
  } catch (const std::exception&) {
    file.resize(old_size);
    throw;
  }
  take_in_appended_bytes(file);
  file.sync();
  // Two commits, so that a reader who meets either half applied finds a sound file too.
  engine::AtomicFile atomic(file, file.status().size, directory);
  const engine::AtomicFile::Commit commit{file.status().size, [&file] { return file.sync(), true; }};
  for (const Leaf& leaf : leaves) atomic.write(leaf.node.address, leaf.node.bytes, false);
  atomic.commit(commit);
  for (const Block& header : headers) atomic.write(header.address, header.bytes, false);
  atomic.commit(commit);
  return true;
}

}  // namespace hcompress::vol
