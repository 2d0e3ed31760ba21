// The ranks that have a file open together. All calls are collective unless they say otherwise, and no message is
// limited in size. Nothing goes from all to all: what a rank other than the first receives does not grow with the job.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "codecs/base/bytes.h"

namespace hcompress::vol {

class Communicator {
 public:
  enum class Reduction : uint8_t { bitwise_or, sum, max };  // the last is for numbers below 2^63
  struct Outgoing {
    int rank;
    ByteView bytes;
  };
  struct Incoming {
    int rank;
    MutableBytes bytes;
  };
  using Messages = std::vector<Buffer>;  // one for each rank

  Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  virtual ~Communicator() = default;

  // These four are not collective. The last opens a file on this rank alone, and calls `meanwhile` if it could.
  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual bool has_same_ranks(const Communicator& other) const = 0;
  virtual void try_to_open(const std::string& name, const std::function<void()>& meanwhile) const = 0;

  virtual uint64_t reduce(uint64_t number, Reduction reduction) = 0;
  // Only for the ranks concerned, who must agree on the sizes.
  virtual void transfer(std::span<const Outgoing> outgoing, std::span<const Incoming> incoming) = 0;

  unsigned bitwise_or(unsigned flags) { return static_cast<unsigned>(reduce(flags, Reduction::bitwise_or)); }
  Buffer from(int root, ByteView message);
  // Empty on every rank but the first.
  Messages gather_at_first(ByteView message);

  // The functions that these take must make no collective call. If one throws on any rank, these throw on all.
  // Gives the bitwise or of the results.
  unsigned combine(const std::function<unsigned()>& local);
  void agree(const std::function<void()>& local);
  // Each rank asks, and the first one answers them: each its own, or all alike.
  Buffer consult(const std::function<Buffer()>& ask, const std::function<Messages(const Messages&)>& answer);
  Buffer consult_for_all(const std::function<Buffer()>& ask, const std::function<Buffer(const Messages&)>& answer);

 protected:
  virtual void broadcast(MutableBytes bytes, int root) = 0;
  // The first rank has a number for each.
  virtual std::vector<uint64_t> gather(uint64_t number) = 0;
  virtual uint64_t scatter(std::span<const uint64_t> numbers) = 0;

 private:
  std::string blame(const std::exception& error) const;
  Messages gather_questions(const std::function<Buffer()>& ask);
};

}  // namespace hcompress::vol
