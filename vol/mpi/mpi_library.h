// The MPI of the calling HDF5, which is bound at run time and needs no header. Linking one would serve only its own
// family, and would load it, with its signal handlers, into every program that looks for a filter beside ours.
#pragma once

#include <memory>
#include <stdexcept>

#include "vol/hdf5/library.h"
#include "vol/mpi/communicator.h"

namespace hcompress::vol {

struct UnservedMpi : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Collective. Null if the driver is not MPI-IO. Throws UnservedMpi on every rank, for an MPI of another family than
// Open MPI's or MPICH's.
std::unique_ptr<Communicator> communicator_of(hid_t access_properties);

bool is_collective(hid_t transfer);

}  // namespace hcompress::vol
