// Alone in its file, since the stand-alone decoder links a definition of its own.
#include "codecs/base/workspace.h"

#include "codecs/base/per_thread.h"

namespace hcompress::codecs {

Workspace& Workspace::of_this_thread() { return per_thread<Workspace>(); }

}  // namespace hcompress::codecs
