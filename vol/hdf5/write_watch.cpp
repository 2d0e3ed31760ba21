#include "vol/hdf5/write_watch.h"

#include <map>
#include <mutex>

namespace hcompress::vol {
namespace {

// Another hook may stand in for the driver's class for a moment, so a watch cannot be found through that.
struct Watches {
  std::mutex mutex;
  std::map<const H5FD_t*, WriteWatch*> by_driver;
};

Watches& watches() {
  static auto& all = *new Watches;
  return all;
}

WriteWatch& watch_of(const H5FD_t* driver) {
  const std::scoped_lock lock(watches().mutex);
  return *watches().by_driver.find(driver)->second;
}

}  // namespace

WriteWatch::WriteWatch(H5FD_t* driver, std::function<void()> before_write)
    : class_(*driver->cls), original_(driver->cls), driver_(driver), before_write_(std::move(before_write)) {
  class_.write = write<&H5FD_class_t::write>;
  if (class_.write_vector != nullptr) class_.write_vector = write<&H5FD_class_t::write_vector>;
  if (class_.write_selection != nullptr) class_.write_selection = write<&H5FD_class_t::write_selection>;
  class_.close = close;
  const std::scoped_lock lock(watches().mutex);
  watches().by_driver[driver] = this;
  driver->cls = &class_;
}

void WriteWatch::stop() noexcept {
  if (driver_ == nullptr) return;
  const std::scoped_lock lock(watches().mutex);
  watches().by_driver.erase(driver_);
  std::exchange(driver_, nullptr)->cls = original_;
}

template <auto kCallback, typename... Arguments>
herr_t WriteWatch::write(H5FD_t* driver, Arguments... arguments) try {
  const WriteWatch& watch = watch_of(driver);
  if (Gapless::count == 0) watch.before_write_();
  return (watch.original_->*kCallback)(driver, arguments...);
} catch (const std::exception& error) {
  push_error(error.what());
  return -1;
}

herr_t WriteWatch::close(H5FD_t* driver) {
  watch_of(driver).stop();
  return driver->cls->close(driver);
}

}  // namespace hcompress::vol
