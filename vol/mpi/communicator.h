// The ranks that have a file open together. Every call but rank() and size() is collective.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "codecs/base/bytes.h"
#include "vol/hdf5/library.h"

namespace hcompress::vol {

class Communicator {
 public:
  // Null where the connector cannot speak to the file's ranks: it was built without MPI or with another one than the
  // program's, or the driver is not MPI-IO.
  static std::unique_ptr<Communicator> of_file(hid_t access_properties);

  Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Nor are these two. The second opens a file on this rank alone, and calls `meanwhile` if it could.
  virtual bool has_same_ranks(const Communicator& other) const = 0;
  virtual void try_to_open(const std::string& name, const std::function<void()>& meanwhile) const = 0;

  virtual unsigned bitwise_or(unsigned flags) = 0;
  virtual uint64_t sum(uint64_t number) = 0;
  virtual Buffer from_first(ByteView message) = 0;
  // The messages joined in the order of the ranks; empty on every rank but the first.
  virtual Buffer join_at_first(ByteView message) = 0;
  // These two give one message from each rank.
  virtual std::vector<Buffer> all_gather(ByteView message) = 0;
  virtual std::vector<Buffer> exchange(const std::vector<Buffer>& to_each_rank) = 0;

  // Runs `local`, which must make no collective call. If it throws on any rank, this throws on all. Otherwise it gives
  // the bitwise or of the results.
  unsigned combine(const std::function<unsigned()>& local);
  void agree(const std::function<void()>& local);
  std::vector<int> first_of_each_host();
};

bool is_collective(hid_t transfer);

}  // namespace hcompress::vol
