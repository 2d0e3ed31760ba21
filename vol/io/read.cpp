#include "vol/chunks/pipeline.h"
#include "vol/io/cached_reads.h"
#include "vol/io/transfer.h"
#include "vol/state/stored_chunk.h"

namespace hcompress::vol {
namespace {

using OthersWrites = WriteLog::OthersWrites;

// What a read needs of the other ranks' staged data. They are asked for it now.
OthersWrites ask_other_ranks(const Access& access, const ChunkPlan& plan) {
  if (!access.file.ranks) return {};
  const Dataset& dataset = *access.dataset;
  const Token& token = dataset.key.token;
  const WriteLog& log = access.file.ranks->log;
  OthersWrites writes = log.others_writes(token, dataset.geometry, plan);
  for (const auto& [rank, stamp] : writes.newest_by_rank)
    access.file.ranks->peers->ask({rank, token, plan.origin}, stamp);
  return writes;
}

// One chunk of a read: either it is in the cache, or this knows how to put it together.
class Fetch {
 public:
  Fetch(const Access& access, const ChunkPlan& plan, const OthersWrites& others)
      : dataset_(*access.dataset),
        handle_(access.handle),
        plan_(plan),
        version_(others.version),
        cached_(Session::current().cache.find_any(dataset_.key, plan.origin, version_)) {
    if (cached_ != nullptr) return;
    if (access.file.read_cache) {
      cached_chunk_ = std::make_unique<CachedChunk>(access, plan);
      is_cacheable_ = cached_chunk_->is_whole();
      return;
    }
    source_.emplace(dataset_, dataset_.find_pending(plan.origin));
    for (const auto& [rank, stamp] : others.newest_by_rank)
      source_->add_from_peer(access.file.ranks->peers->answer({rank, dataset_.key.token, plan.origin}, stamp));
    source_->add_partials(others.values);
    source_->add_file(access.handle, plan.origin);
  }

  bool is_cached() const { return cached_ != nullptr; }
  void decode_into(MutableBytes elements) {
    cached_chunk_ ? cached_chunk_->assemble(elements) : source_->assemble(elements);
  }

  // Those of the plan, at least. Any thread may call it, unless the chunk is cached.
  const uint8_t* elements() {
    if (cached_ == nullptr && decoded_.elements.empty()) start_decoding();
    DecodedChunk& chunk = cached_ != nullptr ? *cached_ : decoded_;
    if (chunk.rest && !chunk.rest->is_complete()) {
      plan_.for_each_span(dataset_.geometry.element_size,
                          [&](size_t offset, size_t, size_t, size_t length) { chunk.rest->want(offset, length); });
      chunk.rest->decode_wanted(chunk.elements);
    }
    return chunk.elements.data();
  }

  void add_to_read_cache() {
    if (cached_chunk_) cached_chunk_->finish();
  }

  // A chunk that was read in part is likely to be asked for again.
  void keep_if_partly_read() {
    if (!is_cacheable_ || decoded_.elements.empty() || !is_partial()) return;
    if (decoded_.rest && decoded_.rest->is_complete()) decoded_.rest.reset();
    Session::current().cache.insert(dataset_.key, plan_.origin, std::move(decoded_), dataset_.cache_limit(handle_),
                                    version_);
  }

 private:
  bool is_partial() const { return plan_.elements < dataset_.geometry.usable_elements(plan_.origin); }

  void start_decoding() {
    const size_t size = dataset_.geometry.chunk_bytes();
    if (source_ && size > codecs::kSlabSize && is_partial()) decoded_.rest = source_->take_undecoded();
    decoded_.elements =
        decoded_.rest ? Buffer(size) : (cached_chunk_ ? cached_chunk_->assemble() : source_->assemble());
  }

  Dataset& dataset_;
  void* handle_;
  const ChunkPlan& plan_;
  uint64_t version_;
  DecodedChunk* cached_;
  bool is_cacheable_ = true;
  std::optional<ChunkSource> source_;
  std::unique_ptr<CachedChunk> cached_chunk_;
  DecodedChunk decoded_;
};

void copy_out(Fetch& fetch, const ChunkPlan& plan, const Geometry& geometry, uint8_t* memory) {
  const size_t size = geometry.element_size;
  if (!fetch.is_cached() && plan.is_one_span() && plan.elements == geometry.chunk_elements()) {
    fetch.decode_into({memory + plan.copies[0].memory_offset * size, plan.elements * size});
    return;
  }
  const uint8_t* elements = fetch.elements();
  plan.for_each_span(
      size, [&](size_t from, size_t to, size_t, size_t length) { std::memcpy(memory + to, elements + from, length); });
}

void convert_out(Fetch& fetch, const ChunkPlan& plan, const Geometry& geometry, Conversion& conversion,
                 uint8_t* memory) {
  const size_t size = conversion.memory_size();
  Buffer background = conversion.reads_in_part() ? plan.pack_from_memory(memory, size) : Buffer();
  const Buffer values =
      conversion.to_memory(plan.pack_from_chunk(fetch.elements(), geometry.element_size), std::move(background));
  plan.unpack_to_memory(values.data(), memory, size);
}

}  // namespace

void read_chunks(const Access& access, std::span<const ChunkPlan> plans, Conversion& conversion, void* memory) {
  const Geometry& geometry = access.dataset->geometry;
  auto* out = static_cast<uint8_t*>(memory);
  std::vector<OthersWrites> others;
  if (access.file.ranks) {
    access.file.ranks->log.catch_up();
    for (const ChunkPlan& plan : plans) others.push_back(ask_other_ranks(access, plan));
  }

  const engine::Activity activity;
  const OthersWrites none;
  Pipeline pipeline;
  for (const ChunkPlan& plan : plans) {
    const auto fetch = std::make_shared<Fetch>(access, plan, others.empty() ? none : others[&plan - plans.data()]);
    const auto work = [&, fetch] {
      if (conversion.is_identity()) {
        copy_out(*fetch, plan, geometry, out);
      } else {
        fetch->elements();
      }
    };
    const auto then = [&, fetch] {
      if (!conversion.is_identity()) convert_out(*fetch, plan, geometry, conversion, out);
      fetch->add_to_read_cache();
      fetch->keep_if_partly_read();
    };
    if (fetch->is_cached()) {
      work();
      then();
    } else {
      pipeline.add(geometry.chunk_bytes(), work, then);
    }
  }
  pipeline.finish();
}

void read_in_step(const Access& access, const std::function<Read()>& prepare) {
  constexpr size_t kSliceBytes = size_t{64} << 20;
  RemoteChunks& remote = *access.file.remote_chunks;
  const Dataset& dataset = *access.dataset;
  std::optional<Read> read;
  std::span<const ChunkPlan> rest;
  std::exception_ptr failure;
  const auto attempt = [&](const auto& step) {
    try {
      if (!failure) step();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
  };
  attempt([&] { rest = read.emplace(prepare()).selection.chunks; });
  do {
    const auto slice = rest.first(std::min(rest.size(), divide_up(kSliceBytes, dataset.geometry.chunk_bytes())));
    rest = rest.subspan(slice.size());
    std::vector<engine::MarkedChunk> wanted;
    attempt([&] {
      for (const ChunkPlan& plan : slice) {
        if (Session::current().cache.find_any(dataset.key, plan.origin) != nullptr) continue;
        std::optional<engine::MarkedChunk> marked = find_marked(access.file, dataset, access.handle, plan.origin);
        if (marked && remote.is_remote(marked->name)) wanted.push_back(std::move(*marked));
      }
    });
    remote.deliver(std::move(wanted));
    attempt([&] { read_chunks(access, slice, read.value().conversion, read.value().memory); });
    remote.forget_delivered();
  } while (remote.ranks().bitwise_or(!failure && !rest.empty() ? 1 : 0) != 0);
  if (failure) std::rethrow_exception(failure);
}

Buffer read_packed(const Access& access, const ChunkPlan& plan) {
  if (access.file.ranks) access.file.ranks->log.catch_up();
  Fetch fetch(access, plan, ask_other_ranks(access, plan));
  Buffer values = plan.pack_from_chunk(fetch.elements(), access.dataset->geometry.element_size);
  fetch.keep_if_partly_read();
  return values;
}

}  // namespace hcompress::vol
