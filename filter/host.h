// The copy of HDF5 that is calling us. The plugins link none, and one process may hold several: PyPI's h5py and netCDF4
// each bring their own.
#pragma once

#include <array>
#include <string>

namespace hcompress::filter {

class Host {
 public:
  // The library or program that this code belongs to; pass a callback's return address. Throws std::runtime_error where
  // that does not export HDF5's functions.
  static const Host& containing(const void* code_address);

  // Null where the host has no such symbol.
  void* find(const char* symbol) const;
  void* require(const char* symbol) const;
  // Major, minor and release.
  std::array<unsigned, 3> version() const;

 private:
  Host(const void* base, void* library, std::string path) : base_(base), library_(library), path_(std::move(path)) {}
  static const Host& search_for(const void* code_address);

  const void* base_;
  void* library_;
  std::string path_;
  const Host* next_ = nullptr;
};

}  // namespace hcompress::filter

// The host's own version of an HDF5 function, with the type that our headers give it.
#define HCOMPRESS_HOST_FUNCTION(host, name) reinterpret_cast<decltype(&name)>((host).require(#name))
