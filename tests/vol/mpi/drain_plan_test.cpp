#include "vol/mpi/drain_plan.h"

#include <catch2/catch_test_macros.hpp>
#include <map>

using namespace hcompress;
using namespace hcompress::vol;

TEST_CASE("each chunk gets one owner, in no more rounds than a rank's own data needs", "[connector]") {
  constexpr uint64_t kChunk = 8 << 20;
  constexpr uint64_t kChunksOfRank = 20;
  constexpr int kRanks = 200;
  // Each rank has a quarter of its neighbour's first chunk.
  Communicator::Messages announcements(kRanks);
  std::vector<int> hosts;
  for (uint64_t rank = 0; rank < kRanks; ++rank) {
    hosts.push_back(static_cast<int>(rank / 10));
    announce_dataset(announcements[rank], {{}, kChunk, 1}, kChunksOfRank + 1);
    for (uint64_t chunk = 0; chunk <= kChunksOfRank; ++chunk) {
      const uint64_t part = chunk == 0 ? kChunk / 4 * 3 : chunk == kChunksOfRank ? kChunk / 4 : 0;
      announce_chunk(announcements[rank], {rank * kChunksOfRank + chunk},
                     {part == 0 ? 1U : 0U, part == 0 ? 1U : 0U, 1, part});
    }
  }
  const DrainPlan plan = plan_drain(announcements, hosts);
  CHECK(plan.outline.batches.back().end_round <= 4);

  std::map<uint64_t, uint32_t> round_of_owned;
  std::map<uint64_t, uint32_t> round_of_sent;
  for (int rank = 0; rank < kRanks; ++rank) {
    const std::vector<Task> tasks = decode_tasks(plan.tasks[rank], plan.outline);
    REQUIRE(tasks.size() == kChunksOfRank + 1);
    for (const Task& task : tasks) {
      const uint64_t chunk = task.origin.front();
      REQUIRE(task.owner == std::min<int>(chunk / kChunksOfRank, kRanks - 1));
      REQUIRE((task.owner == rank ? round_of_owned : round_of_sent).emplace(chunk, task.round).second);
      if (task.owner == rank) CHECK(task.spans_hosts == (!task.senders.empty() && rank % 10 == 0));
    }
  }
  CHECK(round_of_owned.size() == kRanks * kChunksOfRank + 1);
  CHECK(round_of_sent.size() == kRanks - 1);
  for (const auto& [chunk, round] : round_of_sent) CHECK(round == round_of_owned.at(chunk));
}
