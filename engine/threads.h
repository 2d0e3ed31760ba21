// Threads in a program that knows nothing of them.
#pragma once

#include <sys/types.h>

#include <functional>
#include <mutex>

namespace hcompress::engine {

// The thread gets none of the host's signals. False if the system allows no more.
bool start_detached(std::function<void()> body);

// For state that a forked child inherits: it is held across a fork. Hold it briefly, and never for I/O.
std::mutex& fork_safe_mutex();

// As getpid, without the system call.
pid_t this_process();
// Whether this process came from a fork without an exec, even one before we were loaded.
bool is_forked_child();

}  // namespace hcompress::engine
