// The parts that stored policies and embeddings share, to and from their records.
#pragma once

#include "core/embedding/dynamics.h"
#include "core/space/lattice.h"
#include "klplan/stored/v1/stored.pb.h"

namespace klplan {

stored::v1::Matrix ToProto(const Matrix& matrix);
stored::v1::KernelMap ToProto(const KernelMap& map);
stored::v1::Dynamics ToProto(const Dynamics& dynamics);

// Reads records that may hold anything. After an error its results are safe to hold, but not to
// use.
class RecordReader {
 public:
  static constexpr Index kAny = -1;

  // Returns `condition`. If it is false, records DATA_LOSS naming `part_name`.
  bool Require(bool condition, const char* part_name);
  const absl::Status& status() const { return status_; }

  Matrix Read(const stored::v1::Matrix& record, Index rows = kAny, Index columns = kAny);
  Vector ReadVector(const stored::v1::Matrix& record, Index size = kAny);
  KernelMap Read(const stored::v1::KernelMap& record, int states, int actions, Index outputs);
  Dynamics Read(const stored::v1::Dynamics& record, int states, int actions);
  // The lattice must have `points` points.
  Lattice Read(const StateSpace& space, const google::protobuf::RepeatedField<uint32_t>& cells,
               uint32_t min_cell_count, Index points);

 private:
  std::vector<Input> Read(const google::protobuf::RepeatedPtrField<stored::v1::Input>& records,
                          int limit);

  absl::Status status_;
};

}  // namespace klplan
