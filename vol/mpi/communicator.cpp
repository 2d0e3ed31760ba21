#include "vol/mpi/communicator.h"

#include <stdexcept>

namespace hcompress::vol {
namespace {

// The last byte of a question or an answer. After a failure the others are its cause.
enum Ending : uint8_t { kSuccess, kFailure };

Buffer ended(Buffer message, Ending ending) {
  *message.extend(1) = ending;
  return message;
}

Buffer failure(const std::string& cause) {
  Buffer message;
  message.append(bytes_of(cause));
  return ended(std::move(message), kFailure);
}

// Takes the ending off.
void require_success(Buffer& message) {
  const bool has_failed = message.data()[message.size() - 1] == kFailure;
  message.resize(message.size() - 1);
  if (has_failed) throw std::runtime_error(std::string(message.begin(), message.end()));
}

}  // namespace

std::string Communicator::blame(const std::exception& error) const {
  return "on rank " + std::to_string(rank()) + ": " + error.what();
}

Buffer Communicator::from(int root, ByteView message) {
  // Most messages fit in with their size.
  struct {
    uint64_t size;
    std::array<uint8_t, 56> start;
  } head{message.size(), {}};
  std::ranges::copy(message.first(std::min(message.size(), head.start.size())), head.start.begin());
  broadcast({reinterpret_cast<uint8_t*>(&head), sizeof head}, root);
  Buffer result;
  result.append(rank() == root ? message : ByteView(head.start));
  result.resize(head.size);
  if (head.size > head.start.size()) broadcast(MutableBytes(result).subspan(head.start.size()), root);
  return result;
}

Communicator::Messages Communicator::gather_at_first(ByteView message) {
  const std::vector<uint64_t> sizes = gather(message.size());
  if (rank() != 0) {
    transfer({{{0, message}}}, {});
    return {};
  }
  Messages messages(size());
  messages.front().append(message);
  std::vector<Incoming> incoming;
  for (int other = 1; other < size(); ++other) incoming.push_back({other, messages[other] = Buffer(sizes[other])});
  transfer({}, incoming);
  return messages;
}

unsigned Communicator::combine(const std::function<unsigned()>& local) {
  constexpr unsigned kFailed = 1U << 31;
  unsigned flags = kFailed;
  std::string cause;
  try {
    flags = local();
  } catch (const std::exception& error) {
    cause = blame(error);
  }
  flags = bitwise_or(flags);
  if ((flags & kFailed) == 0) return flags;

  const int lowest = size() - static_cast<int>(reduce(cause.empty() ? 0 : size() - rank(), Reduction::max));
  const Buffer first = from(lowest, bytes_of(cause));
  throw std::runtime_error(cause.empty() ? std::string(first.begin(), first.end()) : cause);
}

void Communicator::agree(const std::function<void()>& local) {
  combine([&] {
    local();
    return 0U;
  });
}

Communicator::Messages Communicator::gather_questions(const std::function<Buffer()>& ask) {
  Buffer question;
  try {
    question = ended(ask(), kSuccess);
  } catch (const std::exception& error) {
    question = failure(blame(error));
  }
  return gather_at_first(question);
}

Buffer Communicator::consult(const std::function<Buffer()>& ask,
                             const std::function<Messages(const Messages&)>& answer) {
  Messages messages = gather_questions(ask);
  if (rank() != 0) {
    Buffer own(scatter({}));
    transfer({}, {{{0, own}}});
    require_success(own);
    return own;
  }
  try {
    std::ranges::for_each(messages, require_success);
    messages = answer(messages);
    for (Buffer& message : messages) message = ended(std::move(message), kSuccess);
  } catch (const std::exception& error) {
    for (Buffer& message : messages) message = failure(error.what());
  }
  std::vector<uint64_t> sizes;
  std::vector<Outgoing> outgoing;
  for (int other = 0; other < size(); ++other) {
    sizes.push_back(messages[other].size());
    if (other > 0) outgoing.push_back({other, messages[other]});
  }
  scatter(sizes);
  transfer(outgoing, {});
  require_success(messages.front());
  return std::move(messages.front());
}

Buffer Communicator::consult_for_all(const std::function<Buffer()>& ask,
                                     const std::function<Buffer(const Messages&)>& answer) {
  Messages questions = gather_questions(ask);
  Buffer message;
  try {
    std::ranges::for_each(questions, require_success);
    if (rank() == 0) message = ended(answer(questions), kSuccess);
  } catch (const std::exception& error) {
    message = failure(error.what());
  }
  message = from(0, message);
  require_success(message);
  return message;
}

}  // namespace hcompress::vol
