#include "vol/mpi/communicator.h"

#include <set>
#include <stdexcept>

#include "config/paths.h"

namespace hcompress::vol {

unsigned Communicator::combine(const std::function<unsigned()>& local) {
  constexpr unsigned kFailed = 1U << 31;
  unsigned flags = kFailed;
  std::string cause;
  try {
    flags = local();
  } catch (const std::exception& error) {
    cause = "on rank " + std::to_string(rank()) + ": " + error.what();
  }
  flags = bitwise_or(flags);
  if ((flags & kFailed) == 0) return flags;

  const std::vector<Buffer> causes = all_gather(bytes_of(cause));
  const Buffer& first = *std::ranges::find_if_not(causes, &Buffer::empty);
  throw std::runtime_error(cause.empty() ? std::string(first.begin(), first.end()) : cause);
}

void Communicator::agree(const std::function<void()>& local) {
  combine([&] {
    local();
    return 0U;
  });
}

std::vector<int> Communicator::first_of_each_host() {
  const std::string own = config::host_name();
  std::set<std::string> seen;
  std::vector<int> firsts;
  for (int rank = 0; const Buffer& host : all_gather(bytes_of(own))) {
    if (seen.emplace(host.begin(), host.end()).second) firsts.push_back(rank);
    ++rank;
  }
  return firsts;
}

#ifndef HCOMPRESS_MPI
std::unique_ptr<Communicator> Communicator::of_file(hid_t /*access_properties*/) { return nullptr; }

bool is_collective(hid_t /*transfer*/) { return false; }
#endif

}  // namespace hcompress::vol
