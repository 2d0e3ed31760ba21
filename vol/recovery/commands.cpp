// What the `hcompress` command needs HDF5 for. `in_hdf5` is any address in the library to use.
#include <filesystem>
#include <nlohmann/json.hpp>

#include "engine/api/c_barrier.h"
#include "vol/recovery/native_index.h"

using namespace hcompress;

// `progress` returns 0 to go on.
extern "C" int hcompress_connector_drain(const void* in_hdf5, const char* config, const char* file,
                                         int (*progress)(uint64_t done, uint64_t total), char** json) {
  return engine::c_barrier([&] {
    const vol::CalledBy caller(vol::Hdf5::containing(in_hdf5));
    const std::string path = std::filesystem::absolute(file);
    const tiers::Catalog catalog = engine::catalog_around(config::load(config == nullptr ? "" : config), path);
    const auto report = [progress](uint64_t done, uint64_t total) {
      if (progress(done, total) != 0) throw std::runtime_error("interrupted");
    };
    vol::NativeIndex index(path);
    *json = engine::hand_out(engine::recover(path, catalog, index, {true, report}).to_json());
  });
}

// How many chunks each host has still to drain, by what the file itself says.
extern "C" int hcompress_connector_holders(const void* in_hdf5, const char* file, char** json) {
  return engine::c_barrier([&] {
    const vol::CalledBy caller(vol::Hdf5::containing(in_hdf5));
    vol::NativeIndex index(file);
    index.open(false);
    const auto markers = index.find_markers(*tiers::posix_storage().open_destination(file, false));
    index.close();
    engine::hand_out(nlohmann::ordered_json(engine::count_by_host(markers)), json);
  });
}
