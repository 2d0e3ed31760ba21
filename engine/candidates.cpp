#include "engine/candidates.h"

namespace hcompress::engine {
namespace {

using codecs::CodecId;
using codecs::Coder;
using T = codecs::Transform;

constexpr Coder kAns{CodecId::ans};
constexpr Coder kBitpack{CodecId::bitpack};
constexpr Coder kLz4{CodecId::lz4, 1};
constexpr Coder kZlib{CodecId::zlib, 4};
constexpr Coder kZstd1{CodecId::zstd, 1, true};
constexpr Coder kZstd5{CodecId::zstd, 5, true};
constexpr Coder kZstd16{CodecId::zstd, 16, true};
constexpr Coder kBzip2{CodecId::bzip2, 9};
constexpr Coder kLzma{CodecId::lzma, 2};

constexpr auto kCandidates = std::to_array<Candidate>({
    {"none+none", T::none, {}},
    {"constant+none", T::constant, {}},
    {"fields+auto", T::fields, {}},
    {"none+ans", T::none, kAns},
    {"none+lz4", T::none, kLz4},
    {"none+lz4fast", T::none, {CodecId::lz4fast, 17}, Use::pinned},
    {"none+lz4hc", T::none, {CodecId::lz4hc, 6}, Use::pinned},
    {"none+snappy", T::none, {CodecId::snappy}, Use::pinned},
    {"none+blosc", T::none, {CodecId::blosc, 5}, Use::pinned},
    {"none+zlib", T::none, kZlib, Use::pinned},
    {"none+zstd1", T::none, {CodecId::zstd, 1}},
    {"none+zstd5", T::none, {CodecId::zstd, 5}},
    {"none+zstd16", T::none, {CodecId::zstd, 16}, Use::archive},
    {"none+brotli", T::none, {CodecId::brotli, 5}, Use::pinned},
    {"none+bzip2", T::none, kBzip2, Use::archive},
    {"none+lzma", T::none, kLzma, Use::archive},
    {"shuffle+lz4", T::shuffle, kLz4},
    {"shuffle+zstd1", T::shuffle, kZstd1},
    {"shuffle+zstd5", T::shuffle, kZstd5},
    {"shuffle+zstd16", T::shuffle, kZstd16, Use::archive},
    {"shuffle+bzip2", T::shuffle, kBzip2, Use::archive},
    {"delta+lz4", T::delta, kLz4},
    {"delta+zstd1", T::delta, kZstd1},
    {"isobar+lz4", T::isobar, kLz4},
    {"isobar+ans", T::isobar, kAns},
    {"primacy+ans", T::primacy, kAns},
    {"lorenzo+bitpack", T::lorenzo, kBitpack},
    {"lorenzo+lz4", T::lorenzo, kLz4},
    {"lorenzo+ans", T::lorenzo, kAns},
    {"lorenzo+zstd1", T::lorenzo, kZstd1},
    {"lorenzo+zstd16", T::lorenzo, kZstd16, Use::archive},
    {"narrow+bitpack", T::narrow, kBitpack},
    {"narrow+ans", T::narrow, kAns},
    {"masked+bitpack", T::masked, kBitpack},
    {"masked+ans", T::masked, kAns},
    {"step+bitpack", T::step, kBitpack},
    {"step+ans", T::step, kAns},
    {"dictionary+ans", T::dictionary, kAns},
    {"repeat+ans", T::repeat, kAns},
    {"repeat+zstd1", T::repeat, kZstd1},
});

}  // namespace

std::span<const Candidate> candidates() { return kCandidates; }

}  // namespace hcompress::engine
