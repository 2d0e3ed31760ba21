#include "filter/host.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

#include <atomic>
#include <optional>
#include <stdexcept>
#include <utility>

namespace hcompress::filter {
namespace {

struct Module {
  void* base;
  std::string path;
};

// Neither kind of handle is ever closed, so the host stays at its address.
#ifdef _WIN32
std::optional<Module> module_of(const void* code_address) {
  HMODULE module = nullptr;
  constexpr DWORD kFlags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
  if (GetModuleHandleExA(kFlags, static_cast<const char*>(code_address), &module) == 0) return std::nullopt;
  std::array<char, MAX_PATH> path{};
  return Module{module, {path.data(), GetModuleFileNameA(module, path.data(), path.size())}};
}

void* handle_of(const Module& module) { return module.base; }

void* symbol_in(void* handle, const char* symbol) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle), symbol));
}
#else
std::optional<Module> module_of(const void* code_address) {
  Dl_info info{};
  if (dladdr(code_address, &info) == 0) return std::nullopt;
  return Module{info.dli_fbase, info.dli_fname};
}

// Where the program sees the same HDF5, its handle serves: a program that names one of HDF5's variables holds the live
// copy, and one that holds HDF5 has no other.
void* handle_of(const Module& module) {
  void* const program = dlopen(nullptr, RTLD_LAZY);
  void* const library = dlopen(module.path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  const bool is_own = library != nullptr && dlsym(library, "H5get_libversion") != dlsym(program, "H5get_libversion");
  return is_own ? library : program;
}

void* symbol_in(void* handle, const char* symbol) { return dlsym(handle, symbol); }
#endif

}  // namespace

// Finding the library takes longer than creating a dataset does, and a thread's calls come from the same place.
const Host& Host::containing(const void* code_address) {
  thread_local std::pair<const void*, const Host*> last;
  if (last.first != code_address) last = {code_address, &search_for(code_address)};
  return *last.second;
}

const Host& Host::search_for(const void* code_address) {
  // A list that only grows needs no lock, which a fork could leave held.
  static std::atomic<const Host*> known = nullptr;

  const std::optional<Module> module = module_of(code_address);
  if (!module) throw std::runtime_error("cannot tell which library called hcompress");
  for (const Host* host = known; host != nullptr; host = host->next_) {
    if (host->base_ == module->base) return *host;
  }
  Host found(module->base, handle_of(*module), module->path);
  found.require("H5get_libversion");
  auto* const host = new Host(std::move(found));
  host->next_ = known;
  while (!known.compare_exchange_weak(host->next_, host)) {
  }
  return *host;
}

void* Host::find(const char* symbol) const { return symbol_in(library_, symbol); }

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
