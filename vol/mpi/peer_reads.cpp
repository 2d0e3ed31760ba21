#include "vol/mpi/peer_reads.h"

#include <thread>

#include "config/log.h"
#include "vol/mpi/message.h"

namespace hcompress::vol {
namespace {

using namespace std::chrono_literals;

// An entry is these, its head and its body. The bodies are read only by those who want them.
struct Sizes {
  uint64_t head;
  uint64_t body;
};

constexpr auto kPatience = 5min;

// Soon after an event, and then ever more rarely: when all is quiet, a large job looks 800 times a second.
std::chrono::milliseconds pause_after(std::chrono::steady_clock::duration quiet, int ranks) {
  return std::clamp(std::chrono::duration_cast<std::chrono::milliseconds>(quiet / 8), std::max(1ms, ranks * 1ms / 16),
                    std::max(10ms, ranks * 5ms / 4));
}

}  // namespace

void PeerReads::serve(Source source) {
  const Hold held = hold();
  if (std::exchange(source_, std::move(source))) return;
  engine::Executor::of(engine::Lane::peer_reads).post([self = shared_from_this()] { return self->answer_one(); }, this);
}

void PeerReads::stop() noexcept {
  const Hold held = hold();
  source_ = nullptr;
}

void PeerReads::clear() {
  stop();
  const std::scoped_lock lock(mutex_);
  questions_.clear();
  last_asked_.clear();
  answers_.clear();
  log_.clear();
}

void PeerReads::post(Kind kind, const Chunk& chunk, Stamp stamp, ByteView body) {
  const std::scoped_lock lock(mutex_);
  const Stamp posted = log_.next_stamp();
  Buffer entry(sizeof(Sizes));
  put(entry, kind);
  put(entry, posted);
  put(entry, stamp);
  put(entry, chunk.writer);
  put(entry, chunk.dataset);
  put_bytes(entry, bytes_of(chunk.origin));
  store(entry.data(), Sizes{entry.size() - sizeof(Sizes), body.size()});
  entry.append(body);
  log_.append(posted, entry);
}

void PeerReads::take_in(const SharedLog::Part& part) {
  for (uint64_t at = part.offset; at < part.offset + part.size;) {
    const auto sizes = load<Sizes>(log_.read({part.rank, at, sizeof(Sizes)}).data());
    const Buffer head = log_.read({part.rank, at += sizeof(Sizes), sizes.head});
    MessageReader reader(head);
    const auto kind = reader.get<Kind>();
    const auto posted = reader.get<Stamp>();
    const auto stamp = reader.get<Stamp>();
    const Chunk chunk{reader.get<int>(), reader.get<Token>(), reader.get_coords()};
    if (kind != Kind::question) {
      answers_[chunk] = {stamp, kind == Kind::failure, {part.rank, at + sizes.head, sizes.body}, posted};
    } else {
      last_asked_[chunk] = std::max(last_asked_[chunk], posted);
      if (chunk.writer == rank_) questions_[chunk] = std::max(questions_[chunk], stamp);
    }
    at += sizes.head + sizes.body;
  }
}

// With the lock held.
void PeerReads::catch_up() { log_.catch_up(std::bind_front(&PeerReads::take_in, this)); }

std::optional<PeerReads::Answer> PeerReads::known_answer(const Chunk& chunk, Stamp stamp) {
  const std::scoped_lock lock(mutex_);
  catch_up();
  const auto found = answers_.find(chunk);
  if (found == answers_.end() || found->second.stamp < stamp) return std::nullopt;
  // Asking again is another try.
  if (found->second.has_failed && found->second.posted < last_asked_[chunk]) return std::nullopt;
  return found->second;
}

engine::Executor::Next PeerReads::answer_one() {
  const Hold held = hold();
  if (!source_) return std::nullopt;
  try {
    std::unique_lock lock(mutex_);
    catch_up();
    const auto question = questions_.extract(questions_.empty() ? Chunk{} : questions_.begin()->first);
    lock.unlock();
    if (question.empty()) return pause_after(Clock::now() - last_question_, ranks_);
    last_question_ = Clock::now();
    const auto& [chunk, stamp] = std::tie(question.key(), question.mapped());
    try {
      if (!known_answer(chunk, stamp)) post(Kind::answer, chunk, stamp, source_(chunk));
    } catch (const std::exception& error) {
      post(Kind::failure, chunk, stamp, {reinterpret_cast<const uint8_t*>(error.what()), std::strlen(error.what())});
    }
    return 0ms;
  } catch (const std::exception& error) {
    config::log_warning("cannot answer another rank: ", error.what());
    return 1s;
  }
}

void PeerReads::ask(const Chunk& chunk, Stamp stamp) {
  const std::optional<Answer> known = known_answer(chunk, stamp);
  if (!known || known->has_failed) post(Kind::question, chunk, stamp, {});
}

Buffer PeerReads::answer(const Chunk& chunk, Stamp stamp) {
  const auto refuse = [&](const std::string& cause) {
    return std::runtime_error("rank " + std::to_string(chunk.writer) + " has these elements staged, but " + cause +
                              ": call H5Fflush between the write and the read");
  };
  for (const Clock::time_point start = Clock::now();;) {
    if (const std::optional<Answer> known = known_answer(chunk, stamp)) {
      Buffer body = log_.read(known->body);
      if (known->has_failed) throw refuse("cannot give them (" + std::string(body.begin(), body.end()) + ")");
      return body;
    }
    const Clock::duration waited = Clock::now() - start;
    if (waited > kPatience) throw refuse("does not answer");
    // Nothing can signal a write on another node.
    std::this_thread::sleep_for(pause_after(waited, ranks_));
  }
}

}  // namespace hcompress::vol
