// The column layout of a finite model's tables, shared by the client's parsers and the server.
#pragma once

#include <array>
#include <string_view>

#include "core/base/status.h"
#include "klplan/v1/model_service.pb.h"

namespace klplan::finite {

enum class Field : uint8_t { kState, kAction, kNext, kProbability, kCost, kStep };
inline constexpr int kFieldCount = 6;

struct Layout {
  // Returns INVALID_ARGUMENT if the kind of `model` does not support `role`.
  static absl::StatusOr<Layout> Create(const v1::ModelSpec& model, v1::UploadRole role) {
    const bool dynamics = role <= v1::UPLOAD_ROLE_DYNAMICS;
    if (!dynamics && !model.has_chain()) {
      return MakeInvalidArgumentError(
          "Only a chain takes expert, experience or observations uploads. Drop the role.");
    }
    if (model.has_graph()) return Layout{{"from", "", "to", "", "weight", ""}};
    if (dynamics) {
      return Layout{
          {"state", model.has_mdp() ? "action" : "", "next_state", "probability", "cost", "step"}};
    }
    if (role == v1::UPLOAD_ROLE_EXPERT) return Layout{{"state", "", "next_state", "", "", ""}};
    if (role == v1::UPLOAD_ROLE_EXPERIENCE) {
      return Layout{{"state", "", "next_state", "behavior_probability", "cost", ""}};
    }
    return Layout{{"state", "", "observation", "probability", "", ""}, /*state_optional=*/true};
  }

  static bool IsNameField(Field field) { return field <= Field::kNext; }

  std::string_view operator[](Field field) const { return columns[static_cast<int>(field)]; }
  bool IsRequired(Field field) const {
    return IsNameField(field) && !(*this)[field].empty() &&
           !(field == Field::kState && state_optional);
  }

  std::array<std::string_view, kFieldCount> columns;  // By field. Empty where there is none.
  bool state_optional = false;                        // A sequence has only observations.
};

inline constexpr std::array<Field, kFieldCount> kAllFields = {
    Field::kState, Field::kAction, Field::kNext, Field::kProbability, Field::kCost, Field::kStep};

}  // namespace klplan::finite
