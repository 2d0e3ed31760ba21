#include <cstdio>

#include "codecs/base/workspace.h"
#include "codecs/chunk/chunk.h"
#include "decoder/hcompress_decoder.h"

namespace hcompress::codecs {
namespace {

thread_local Workspace* current_workspace = nullptr;

// Working memory lasts for one call, so nothing is left to free when a thread ends or the library is unloaded.
class CallWorkspace {
 public:
  CallWorkspace() { current_workspace = &workspace_; }
  CallWorkspace(const CallWorkspace&) = delete;
  CallWorkspace& operator=(const CallWorkspace&) = delete;
  ~CallWorkspace() { current_workspace = nullptr; }

 private:
  Workspace workspace_;
};

template <typename Work>
int c_barrier(hcompress_decoder_error* error, const Work& work) noexcept {
  const auto report = [error](int code, const char* cause) {
    if (error != nullptr) std::snprintf(error->message, sizeof error->message, "%s", cause);
    return code;
  };
  try {
    work();
    return 0;
  } catch (const DamagedChunk& failure) {
    return report(HCOMPRESS_DECODER_DAMAGED, failure.what());
  } catch (const MissingCodec& failure) {
    return report(HCOMPRESS_DECODER_MISSING_CODEC, failure.what());
  } catch (const PendingChunk& failure) {
    return report(HCOMPRESS_DECODER_PENDING, failure.what());
  } catch (const std::invalid_argument& failure) {
    return report(HCOMPRESS_DECODER_BAD_ARGUMENT, failure.what());
  } catch (const std::bad_alloc&) {
    return report(HCOMPRESS_DECODER_NO_MEMORY, "out of memory");
  } catch (const std::exception& failure) {
    return report(HCOMPRESS_DECODER_FAILED, failure.what());
  } catch (...) {
    return report(HCOMPRESS_DECODER_FAILED, "unknown error");
  }
}

ChunkReader reader_of(const void* chunk, size_t size) {
  if (chunk == nullptr && size > 0) throw std::invalid_argument("chunk is null");
  return ChunkReader({static_cast<const uint8_t*>(chunk), size});
}

void decode(const ChunkReader& reader, void* data, size_t size) {
  if (data == nullptr && size > 0) throw std::invalid_argument("data is null");
  if (size != reader.raw_size()) {
    throw std::invalid_argument("the chunk holds " + std::to_string(reader.raw_size()) + " bytes, but the size is " +
                                std::to_string(size));
  }
  const CallWorkspace workspace;
  for (const SubTask& subtask : reader.subtasks())
    reader.decode(subtask, {static_cast<uint8_t*>(data) + subtask.slab.offset, subtask.slab.length});
}

}  // namespace

// In the place of codecs/base/workspace.cpp.
Workspace& Workspace::of_this_thread() { return *current_workspace; }

}  // namespace hcompress::codecs

int hcompress_decoder_size(const void* chunk, size_t chunk_size, size_t* size, hcompress_decoder_error* error) {
  return hcompress::codecs::c_barrier(error, [&] {
    if (size == nullptr) throw std::invalid_argument("size is null");
    *size = hcompress::codecs::reader_of(chunk, chunk_size).raw_size();
  });
}

int hcompress_decoder_decode(const void* chunk, size_t chunk_size, void* data, size_t size,
                             hcompress_decoder_error* error) {
  return hcompress::codecs::c_barrier(
      error, [&] { hcompress::codecs::decode(hcompress::codecs::reader_of(chunk, chunk_size), data, size); });
}
