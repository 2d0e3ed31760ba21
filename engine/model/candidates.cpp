#include "engine/model/candidates.h"

namespace hcompress::engine {
namespace {

using codecs::CodecId;
using codecs::Coder;
using T = codecs::Transform;

constexpr Priorities kFast = bit_of(config::Priority::fast);
constexpr Priorities kBalanced = bit_of(config::Priority::balanced);
constexpr Priorities kArchive = bit_of(config::Priority::archive);

constexpr Coder kAns{CodecId::ans};
constexpr Coder kBitpack{CodecId::bitpack};
constexpr Coder kLz4{CodecId::lz4, 1};
constexpr Coder kZlib{CodecId::zlib, 4};
constexpr Coder kZstd1{CodecId::zstd, 1, true};
constexpr Coder kZstd5{CodecId::zstd, 5, true};
constexpr Coder kZstd19{CodecId::zstd, 19, true};
constexpr Coder kBzip2{CodecId::bzip2, 9};
constexpr Coder kLzma{CodecId::lzma, 2};

constexpr auto kCandidates = std::to_array<Candidate>({
    {"none+none", T::none, {}, kAnyPriority},
    {"constant+none", T::constant, {}},
    {"fields+auto", T::fields, {}},
    {"none+ans", T::none, kAns, kAnyPriority},
    {"none+lz4", T::none, kLz4, kFast},
    {"none+lz4fast", T::none, {CodecId::lz4fast, 17}},
    {"none+lz4hc", T::none, {CodecId::lz4hc, 6}},
    {"none+snappy", T::none, {CodecId::snappy}},
    {"none+blosc", T::none, {CodecId::blosc, 5}},
    {"none+zlib", T::none, kZlib},
    {"none+zstd1", T::none, {CodecId::zstd, 1}, kAnyPriority},
    {"none+zstd5", T::none, {CodecId::zstd, 5}, kBalanced | kArchive},
    {"none+zstd19", T::none, {CodecId::zstd, 19}, kSlowStorage},
    {"none+brotli", T::none, {CodecId::brotli, 5}},
    {"none+bzip2", T::none, kBzip2, kSlowStorage},
    {"none+lzma", T::none, kLzma, kSlowStorage},
    {"shuffle+lz4", T::shuffle, kLz4, kFast},
    {"shuffle+zstd1", T::shuffle, kZstd1, kBalanced | kArchive},
    {"shuffle+zstd5", T::shuffle, kZstd5, kBalanced | kArchive},
    {"shuffle+zstd19", T::shuffle, kZstd19, kSlowStorage},
    {"shuffle+bzip2", T::shuffle, kBzip2, kSlowStorage},
    {"delta+lz4", T::delta, kLz4, kFast},
    {"delta+zstd1", T::delta, kZstd1, kBalanced | kArchive},
    {"isobar+lz4", T::isobar, kLz4, kFast},
    {"isobar+ans", T::isobar, kAns, kAnyPriority},
    {"primacy+ans", T::primacy, kAns, kBalanced | kArchive},
    {"lorenzo+bitpack", T::lorenzo, kBitpack, kFast},
    {"lorenzo+lz4", T::lorenzo, kLz4, kFast},
    {"lorenzo+ans", T::lorenzo, kAns, kAnyPriority},
    {"lorenzo+zstd1", T::lorenzo, kZstd1, kBalanced | kArchive},
    {"lorenzo+zstd19", T::lorenzo, kZstd19, kSlowStorage},
    {"narrow+bitpack", T::narrow, kBitpack, kFast},
    {"narrow+ans", T::narrow, kAns, kAnyPriority},
    {"masked+bitpack", T::masked, kBitpack, kFast},
    {"masked+ans", T::masked, kAns, kAnyPriority},
    {"step+bitpack", T::step, kBitpack, kFast},
    {"step+ans", T::step, kAns, kAnyPriority},
    {"dictionary+ans", T::dictionary, kAns, kBalanced | kArchive},
    {"repeat+ans", T::repeat, kAns, kBalanced | kArchive},
    {"repeat+zstd1", T::repeat, kZstd1, kBalanced | kArchive},
    {"context+ans", T::context, kAns, kBalanced | kArchive, "step+ans"},
    {"step+zstd1", T::step, kZstd1, kBalanced | kArchive, "lorenzo+zstd1"},
    {"fitted+ans", T::fitted, kAns, kBalanced | kArchive},
    {"mixed+ans", T::mixed, kAns, kArchive},
    {"step+zstd19", T::step, kZstd19, kSlowStorage, "lorenzo+zstd19"},
    {"shuffle+bitpack", T::shuffle, kBitpack},
});

}  // namespace

std::span<const Candidate> candidates() { return kCandidates; }

}  // namespace hcompress::engine
