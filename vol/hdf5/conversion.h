// Between a dataset's type and the caller's, exactly as HDF5 converts, data transform included.
#pragma once

#include <vector>

#include "codecs/base/bytes.h"
#include "vol/hdf5/library.h"

namespace hcompress::vol {

// False if the elements point to data elsewhere, as variable-length data and references do.
bool is_self_contained(hid_t type);

class Conversion {
 public:
  // The identifiers must outlive this.
  Conversion(hid_t file_type, size_t file_size, hid_t memory_type, hid_t transfer);

  bool is_identity() const { return is_identity_; }
  size_t memory_size() const { return memory_size_; }
  // Whether some members of a compound, or its padding, keep what the destination had.
  bool writes_in_part() const { return writes_in_part_; }
  bool reads_in_part() const { return reads_in_part_; }

  // Whether it writes some members, each of which has the same type on both sides. They then need only be copied.
  bool copies_members() const { return !copied_members_.empty(); }
  void copy_members(const uint8_t* memory, uint8_t* elements, size_t count) const;

  // `background` has the same elements at the destination, for the members that the source lacks; empty for zeros.
  Buffer to_file(Buffer values, Buffer background);
  Buffer to_memory(Buffer values, Buffer background);

 private:
  struct Side {
    hid_t type;
    size_t size;
    hid_t transfer;
  };

  struct Member {
    size_t memory_offset;
    size_t file_offset;
    size_t size;
  };

  void find_copied_members();
  Buffer convert(Buffer values, Buffer background, const Side& from, const Side& to);
  void transform(Buffer& values, size_t count, const Side& from, const Side& to);

  hid_t file_type_;
  hid_t memory_type_;
  hid_t transfer_;
  size_t file_size_;
  size_t memory_size_;
  bool is_identity_;
  bool writes_in_part_;
  bool reads_in_part_;
  std::vector<Member> copied_members_;
  Id transforming_transfer_;
  Id scratch_file_;
};

}  // namespace hcompress::vol
