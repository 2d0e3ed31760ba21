#include "filter/host.h"

#include <dlfcn.h>

#include <atomic>
#include <stdexcept>
#include <utility>

namespace hcompress::filter {

// Finding the library takes longer than creating a dataset does, and a thread's calls come from the same place.
const Host& Host::containing(const void* code_address) {
  thread_local std::pair<const void*, const Host*> last;
  if (last.first != code_address) last = {code_address, &search_for(code_address)};
  return *last.second;
}

const Host& Host::search_for(const void* code_address) {
  // A list that only grows needs no lock, which a fork could leave held.
  static std::atomic<const Host*> known = nullptr;

  Dl_info info{};
  if (dladdr(code_address, &info) == 0) throw std::runtime_error("cannot tell which library called hcompress");
  for (const Host* host = known; host != nullptr; host = host->next_) {
    if (host->base_ == info.dli_fbase) return *host;
  }
  // The handles are never closed, so the host stays at its address. Where the program sees the same HDF5, its handle
  // serves: a program that names one of HDF5's variables holds the live copy, and one that holds HDF5 has no other.
  void* const program = dlopen(nullptr, RTLD_LAZY);
  void* library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr || dlsym(library, "H5get_libversion") == dlsym(program, "H5get_libversion")) library = program;
  Host found(info.dli_fbase, library, info.dli_fname);
  found.require("H5get_libversion");
  auto* const host = new Host(std::move(found));
  host->next_ = known;
  while (!known.compare_exchange_weak(host->next_, host)) {
  }
  return *host;
}

void* Host::find(const char* symbol) const { return dlsym(library_, symbol); }

void* Host::require(const char* symbol) const {
  void* const address = find(symbol);
  if (address == nullptr) {
    throw std::runtime_error("hcompress needs HDF5's " + std::string(symbol) + ", which " + path_ +
                             " does not export; use a shared HDF5 library, or link a static one with -rdynamic");
  }
  return address;
}

std::array<unsigned, 3> Host::version() const {
  std::array<unsigned, 3> numbers{};
  const auto get = reinterpret_cast<int (*)(unsigned*, unsigned*, unsigned*)>(require("H5get_libversion"));
  if (get(numbers.data(), &numbers[1], &numbers[2]) < 0)
    throw std::runtime_error("cannot read the version of " + path_);
  return numbers;
}

}  // namespace hcompress::filter
