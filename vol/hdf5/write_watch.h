// Tells of the writes that HDF5 hands to MPI-IO while our threads fill the same file.
//
// A collective write may read the gaps between its pieces and write them back, with no lock, and so undo what was
// filled there meanwhile. HDF5 makes such writes for chunked data, for fill values, and for metadata at any time.
#pragma once

#include <functional>

#include "vol/hdf5/library.h"

namespace hcompress::vol {

class WriteWatch {
 public:
  // `before_write` is called on the thread that writes.
  WriteWatch(H5FD_t* driver, std::function<void()> before_write);
  WriteWatch(const WriteWatch&) = delete;
  WriteWatch& operator=(const WriteWatch&) = delete;
  ~WriteWatch() { stop(); }

  // While one lives, this thread's writes are known to have no gap that is another dataset's, and go untold.
  class Gapless {
   public:
    Gapless() { ++count; }
    Gapless(const Gapless&) = delete;
    Gapless& operator=(const Gapless&) = delete;
    ~Gapless() { --count; }

   private:
    friend class WriteWatch;
    static inline thread_local int count = 0;
  };

 private:
  void stop() noexcept;
  template <auto kCallback, typename... Arguments>
  static herr_t write(H5FD_t* driver, Arguments... arguments);
  static herr_t close(H5FD_t* driver);

  H5FD_class_t class_;
  const H5FD_class_t* original_;
  H5FD_t* driver_;
  std::function<void()> before_write_;
};

}  // namespace hcompress::vol
