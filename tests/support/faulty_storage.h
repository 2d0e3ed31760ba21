// The real file system, with a hook before each operation that can delay or fail it.
#pragma once

#include <functional>
#include <system_error>

#include "tiers/fs/storage.h"

namespace hcompress::testing {

class FaultyStorage final : public tiers::Storage {
 public:
  std::function<void(std::string_view operation, const std::string& path)> before = [](auto, auto&) {};

  [[noreturn]] static void fail() { throw std::system_error(std::make_error_code(std::errc::io_error), "injected"); }

  void make_directory(const std::string& path) override { real("make_directory", path).make_directory(path); }
  void sync_directory(const std::string& path) override { real("sync_directory", path).sync_directory(path); }
  std::vector<tiers::Entry> list(const std::string& path, std::string_view prefix) override {
    return real("list", path).list(path, prefix);
  }
  uint64_t free_space(const std::string& path) override { return real("free_space", path).free_space(path); }
  std::unique_ptr<tiers::File> create(const std::string& path) override {
    return std::make_unique<File>(*this, path, real("create", path).create(path));
  }
  std::unique_ptr<tiers::File> open(const std::string& path) override {
    return std::make_unique<File>(*this, path, real("open", path).open(path));
  }
  std::unique_ptr<tiers::File> open_destination(const std::string& path, bool writable) override {
    return std::make_unique<File>(*this, path, real("open", path).open_destination(path, writable));
  }
  std::vector<std::string> directories_of_ranks(const std::string& path) override {
    return real("list", path).directories_of_ranks(path);
  }
  std::optional<tiers::FileStatus> status(const std::string& path) override {
    return real("status", path).status(path);
  }
  void rename(const std::string& from, const std::string& to) override { real("rename", from).rename(from, to); }
  void remove(const std::string& path) override { real("remove", path).remove(path); }
  bool abandoned(const std::string& path) override { return real("abandoned", path).abandoned(path); }

 private:
  class File final : public tiers::File {
   public:
    File(FaultyStorage& storage, std::string path, std::unique_ptr<tiers::File> file)
        : storage_(storage), path_(std::move(path)), file_(std::move(file)) {}
    void write(uint64_t offset, std::span<const uint8_t> bytes) override { real("write").write(offset, bytes); }
    void read(uint64_t offset, std::span<uint8_t> out) override { real("read").read(offset, out); }
    void resize(uint64_t size) override { real("resize").resize(size); }
    void sync() override { real("sync").sync(); }
    void start_sync(uint64_t offset, uint64_t size) override { file_->start_sync(offset, size); }
    tiers::FileStatus status() override { return real("status").status(); }
    tiers::Locking try_lock(tiers::Lock lock) override { return file_->try_lock(lock); }
    void unlock() noexcept override { file_->unlock(); }
    void keep_open() override { file_->keep_open(); }
    void close() noexcept override { file_->close(); }

   private:
    tiers::File& real(std::string_view operation) {
      storage_.before(operation, path_);
      return *file_;
    }

    FaultyStorage& storage_;
    std::string path_;
    std::unique_ptr<tiers::File> file_;
  };

  tiers::Storage& real(std::string_view operation, const std::string& path) const {
    before(operation, path);
    return tiers::posix_storage();
  }
};

}  // namespace hcompress::testing
