#pragma once

#include <pthread.h>

#include <memory>
#include <system_error>

namespace hcompress {

// The calling thread's own T, freed when the thread ends. Unlike a thread_local object it is still alive in atexit
// handlers, from which HDF5 flushes chunks.
template <typename T>
T& per_thread() {
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    const int error = pthread_key_create(&created, [](void* object) { delete static_cast<T*>(object); });
    if (error != 0) throw std::system_error(error, std::generic_category(), "pthread_key_create");
    return created;
  }();
  if (void* existing = pthread_getspecific(key)) return *static_cast<T*>(existing);
  auto object = std::make_unique<T>();
  const int error = pthread_setspecific(key, object.get());
  if (error != 0) throw std::system_error(error, std::generic_category(), "pthread_setspecific");
  return *object.release();
}

}  // namespace hcompress
