// What earlier writers of a file left in the tiers, dealt with around the opening of that file.
#pragma once

#include "vol/state/session.h"

namespace hcompress::vol {

// With ranks, every member is collective.
class OpenRecovery {
 public:
  OpenRecovery(const File& file, Communicator* ranks, const Hosts& hosts);

  bool has_journals() const { return has_journals_; }
  const tiers::Identity& identity() const { return identity_; }

  // Recovers the file if its writer died. What a writer staged on purpose stays, to be read from the tiers.
  void before_reading();
  // Completes the file.
  void before_writing();
  // These two stop its drain, and then delete the data, which belongs to the file that is no more.
  void before_replacing();
  void after_replacing();
  // If HDF5 did not replace the file after all, this completes the drain that was stopped. It is not collective.
  void after_refusal() const;

 private:
  engine::JournalReaders readers() const;
  void repair_file(bool is_for_writing);
  void wait_for_other_drains();
  void on_each_host(const std::function<void()>& work);

  const File& file_;
  Communicator* ranks_;
  const Hosts& hosts_;
  tiers::Identity identity_;
  bool has_journals_ = false;
  bool has_stopped_drain_ = false;
};

// For a file that is about to be written: gives back the room of the staged ones beside it that have been deleted.
void reclaim_deleted_files(const File& file);

// For a call that HDF5 serves from the file alone. Throws unless no chunk is left in the tiers.
void complete_from_tiers(File& read_only);
// Likewise, and collective, for a file with remote chunks.
void complete_from_all_hosts(File& read_only);

}  // namespace hcompress::vol
