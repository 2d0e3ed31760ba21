// Gives a rank the values that another has staged, while that one computes or waits in MPI. The reader posts a
// question, and a thread of the writer's posts the answer, which then serves all.
#pragma once

#include <chrono>
#include <map>
#include <mutex>

#include "engine/runtime/executor.h"
#include "vol/chunks/identity.h"
#include "vol/chunks/partial_writes.h"
#include "vol/mpi/shared_log.h"

namespace hcompress::vol {

// Must be owned by a shared_ptr.
class PeerReads : public std::enable_shared_from_this<PeerReads> {
 public:
  struct Chunk {
    int writer;
    Token dataset;
    Coords origin;

    auto operator<=>(const Chunk&) const = default;
  };
  // What this rank has staged for one of its chunks.
  using Source = std::function<Buffer(const Chunk&)>;
  using Hold = std::unique_lock<std::recursive_mutex>;

  // Collective.
  PeerReads(const std::string& file, Communicator& ranks, const Hosts& hosts)
      : rank_(ranks.rank()), ranks_(ranks.size()), log_(file, ranks, hosts) {}

  // The source is not called meanwhile, so whoever holds this must not wait for a rank that may be reading.
  Hold hold() { return Hold(source_mutex_); }
  // Answers from now until the next stop().
  void serve(Source source);
  void stop() noexcept;
  // On every rank once all is drained, and none may ask until all have.
  void clear();

  // For the writer's values as of that stamp, or later. Both throw if it cannot give them.
  void ask(const Chunk& chunk, Stamp stamp);
  Buffer answer(const Chunk& chunk, Stamp stamp);

 private:
  using Clock = std::chrono::steady_clock;
  enum class Kind : uint8_t { question, answer, failure };

  struct Answer {
    Stamp stamp = 0;
    bool has_failed = false;  // the body then gives the cause
    SharedLog::Part body{};
    Stamp posted = 0;
  };

  void post(Kind kind, const Chunk& chunk, Stamp stamp, ByteView body);
  void take_in(const SharedLog::Part& part);
  void catch_up();
  std::optional<Answer> known_answer(const Chunk& chunk, Stamp stamp);
  engine::Executor::Next answer_one();

  const int rank_;
  const int ranks_;

  std::recursive_mutex source_mutex_;
  Source source_;
  Clock::time_point last_question_;

  std::mutex mutex_;  // for the rest
  SharedLog log_;
  std::map<Chunk, Stamp> questions_;   // for this rank
  std::map<Chunk, Stamp> last_asked_;  // when, by any
  std::map<Chunk, Answer> answers_;
};

}  // namespace hcompress::vol
