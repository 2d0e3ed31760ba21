// paper_job FILE RANKS STEPS close|flush even|uneven
//
// The connector's own planning and indexing, on the chunks of VPIC-IO with 256 MiB for each rank at each step. One
// process does the first rank's work and an ordinary rank's. It makes up what the others would send, which is not
// timed, and no chunk has any bytes. With `flush` there is one after each step, and with `uneven` the ranks' parts
// differ.
#include <sys/resource.h>

#include <nlohmann/json.hpp>

#include "tests/vol/support.h"
#include "vol/chunks/decomposition.h"
#include "vol/drain/drain.h"
#include "vol/drain/room.h"

extern "C" const void* hcompress_connector_class();

namespace {

using namespace hcompress;
using namespace hcompress::vol;
using Messages = Communicator::Messages;

constexpr uint64_t kParticles = 8 << 20;  // of a rank
constexpr int kProperties = 8;
constexpr int kRanksOnHost = 40;
constexpr uint64_t kStripe = 1 << 20;
constexpr int kOrdinaryRank = 1;

double processor_seconds() { return static_cast<double>(clock()) / CLOCKS_PER_SEC; }

uint64_t peak_memory() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * uint64_t{1024};
}

template <typename Work>
void timed(double& seconds, const Work& work) {
  const FreshContext as_within_a_callback;
  seconds -= processor_seconds();
  work();
  seconds += processor_seconds();
}

class Job {
 public:
  Job(const char* path, int ranks, bool is_even) : path_(path) {
    for (int rank = 0; rank < ranks; ++rank) {
      const uint64_t start = blocks_.empty() ? 0 : blocks_.back().start[0] + blocks_.back().count[0];
      blocks_.push_back({{start}, {kParticles + (is_even ? 0 : rank * 7919 % 100'003)}});
      hosts_.push_back(rank / kRanksOnHost);
    }
    const SharedArray array{{blocks_.back().start[0] + blocks_.back().count[0]}, sizeof(float), blocks_.size()};
    timed(first_only_, [&] { chunk_ = array.chunk_for(blocks_, array.likely_chunk()).front(); });
    size_ = array.dims.front();
    const support::Id access = support::file_access(MPI_COMM_SELF);
    const auto* connector = static_cast<const H5VL_class_t*>(hcompress_connector_class());
    OK(H5Pset_vol(access, support::Id(H5VLregister_connector(connector, H5P_DEFAULT)), ""));
    id_ = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    least_memory_ = peak_memory();
  }

  void create_step() {
    const support::Id creation = H5Pcreate(H5P_DATASET_CREATE);
    OK(H5Pset_chunk(creation, 1, &chunk_));
    for (int property = 0; property < kProperties; ++property) {
      timed(all_, [&] {
        const support::Id dataset = H5Dcreate2(id_, std::to_string(datasets_++).c_str(), H5T_NATIVE_FLOAT,
                                               support::simple_space({size_}), H5P_DEFAULT, creation, H5P_DEFAULT);
        unwritten_.push_back(object_info(H5VLobject(dataset), H5I_DATASET).key.token);
      });
    }
  }

  // Every rank indexes every chunk.
  void flush_step() {
    const Messages lists = plan();
    timed(all_, [&] {
      std::deque<OpenedDataset> opened;
      for (const PlannedDataset& dataset : outline_.datasets)
        opened.emplace_back(file().handles.front(), dataset.token);
      for (const Buffer& list : lists) {
        for_each_sized(list, outline_, [&](const SizedChunk& chunk) {
          const auto& [token, raw_size, axes] = outline_.datasets[chunk.dataset];
          reserve(file(), opened[chunk.dataset].get(), {token, chunk.origin, chunk.size, raw_size}, nullptr, nullptr,
                  {.is_new = true});
        });
      }
      opened.clear();
      flush(file());
    });
    ordinary_memory_ = peak_memory() - least_memory_;
  }

  // The first rank indexes what is left.
  void close() {
    if (!unwritten_.empty()) {
      timed(all_, [&] { flush(file()); });
      ordinary_memory_ = peak_memory() - least_memory_;
      const Messages lists = plan();
      timed(first_only_, [&] {
        const FileLayout layout =
            lay_out(lists, outline_, alignments(lists, outline_, hosts_, kStripe), file().allocator.size());
        file().allocator.set_size(
            index_on_the_side(path_, file().staged()->file(), *file().held_flushes, 0, layout.end, layout.datasets));
      });
    }
    timed(first_only_, [&] { id_.close(); });
  }

  void report() const {
    const uint64_t first_memory = peak_memory() - least_memory_;
    const support::Id plain = H5Fopen(path_.c_str(), H5F_ACC_RDONLY, support::without_connector());
    uint64_t chunks = 0;
    for (int number = 0; number < datasets_; ++number) {
      hsize_t count = 0;
      OK(H5Dget_num_chunks(support::Id(H5Dopen2(plain, std::to_string(number).c_str(), H5P_DEFAULT)), H5S_ALL, &count));
      REQUIRE(count == divide_up(size_, chunk_));
      chunks += count;
    }
    const nlohmann::json figures{{"chunks", chunks},
                                 {"chunk_bytes", chunk_ * sizeof(float)},
                                 {"ordinary_seconds", all_},
                                 {"ordinary_memory", ordinary_memory_ + own_bytes_},
                                 {"first_seconds", all_ + first_only_},
                                 {"first_memory", first_memory}};
    std::puts(figures.dump().c_str());
  }

 private:
  static File& file() { return Session::current().files.begin()->second; }

  Buffer announcement_of(const Block& block) const {
    const uint64_t start = block.start[0];
    const uint64_t end = start + block.count[0];
    Buffer message;
    for (const Token& token : unwritten_) {
      announce_dataset(message, {token, chunk_ * sizeof(float), 1}, divide_up(end, chunk_) - start / chunk_);
      for (uint64_t origin = start / chunk_ * chunk_; origin < end; origin += chunk_) {
        const uint64_t own = std::min(end, origin + chunk_) - std::max(start, origin);
        const bool is_whole = own == std::min(chunk_, size_ - origin);
        announce_chunk(message, {origin},
                       {is_whole ? 1U : 0U, is_whole ? 1U : 0U, 1, is_whole ? 0 : own * sizeof(float)});
      }
    }
    return message;
  }

  Buffer sizes_of(int rank, const Buffer& tasks) const {
    Buffer list;
    for (const Task& task : decode_tasks(tasks, outline_)) {
      const auto size = static_cast<uint32_t>(chunk_ * 2 + (task.origin[0] / chunk_ + task.dataset) % 1009);
      if (task.owner == rank) put_sized(list, {task.dataset, task.origin, size});
    }
    return list;
  }

  // Gives each rank's list of the chunks that it owns.
  Messages plan() {
    Messages messages(blocks_.size());
    const auto on_each_rank = [&](const auto& work) {
      for (int rank = 0; rank < std::ssize(messages); ++rank) {
        double unmeasured = 0;
        timed(rank == kOrdinaryRank ? all_ : unmeasured, [&] { messages[rank] = work(rank); });
      }
      own_bytes_ += messages[kOrdinaryRank].size();
    };
    on_each_rank([&](int rank) { return announcement_of(blocks_[rank]); });
    DrainPlan plan;
    timed(first_only_, [&] { plan = plan_drain(messages, hosts_); });
    timed(all_, [&] { outline_ = Outline::decode(plan.outline.encode()); });
    own_bytes_ += plan.tasks[kOrdinaryRank].size();
    on_each_rank([&](int rank) { return sizes_of(rank, plan.tasks[rank]); });
    unwritten_.clear();
    return messages;
  }

  const std::string path_;
  std::vector<Block> blocks_;
  std::vector<int> hosts_;
  hsize_t chunk_ = 0;
  hsize_t size_ = 0;
  support::Id id_;
  int datasets_ = 0;
  std::vector<Token> unwritten_;
  Outline outline_;
  double all_ = 0;
  double first_only_ = 0;
  uint64_t least_memory_ = 0;
  uint64_t ordinary_memory_ = 0;
  uint64_t own_bytes_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  REQUIRE(argc == 6);
  const CalledBy caller(Hdf5::containing(reinterpret_cast<const void*>(&H5get_libversion)));
  Job job(argv[1], std::stoi(argv[2]), std::string_view(argv[5]) == "even");
  for (int step = 0; step < std::stoi(argv[3]); ++step) {
    job.create_step();
    if (std::string_view(argv[4]) == "flush") job.flush_step();
  }
  job.close();
  job.report();
  MPI_Finalize();
  return 0;
}
