#include <absl/strings/ascii.h>

#include "core/space/spaces.h"
#include "klplan/v1/embedding.pb.h"

namespace klplan {

absl::StatusOr<KernelOptions> KernelOptions::Create(const v1::KernelSpec& spec, int inputs) {
  const std::map<std::string, Kind> kinds = {{"", Kind::kPeriodic},
                                             {"periodic", Kind::kPeriodic},
                                             {"gaussian", Kind::kGaussian},
                                             {"matern", Kind::kMatern},
                                             {"wavelet", Kind::kWavelet}};
  const auto kind = kinds.find(absl::AsciiStrToLower(spec.kind()));
  if (kind == kinds.end()) {
    return MakeInvalidArgumentError(
        "kernel.kind is \"{:.40}\", but must be periodic, gaussian, matern or wavelet.",
        spec.kind());
  }
  KernelOptions choice{
      kind->second, {spec.width().begin(), spec.width().end()}, spec.regulariser()};
  if (choice.widths.size() == 1) choice.widths.assign(inputs, spec.width(0));
  const auto usable = [](double width) { return width >= 1e-100 && width <= 1e100; };
  if (!choice.widths.empty() &&
      (std::ssize(choice.widths) != inputs || !std::ranges::all_of(choice.widths, usable))) {
    return MakeInvalidArgumentError(
        "kernel.width needs one number above zero, or {}: one for each state and action.", inputs);
  }
  if (spec.has_regulariser() && !(choice.regulariser >= 1e-14 && choice.regulariser <= 1e6)) {
    return MakeInvalidArgumentError("kernel.regulariser is {}, but must be from 1e-14 to 1e6.",
                                    choice.regulariser);
  }
  return choice;
}

}  // namespace klplan
