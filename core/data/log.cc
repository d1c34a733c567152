#include "core/data/log.h"

#include <algorithm>
#include <array>

#include "core/data/resample.h"

namespace klplan {
namespace {

// How a row was used. If its cells differ, the greatest enumerator applies.
enum class RowUsage : uint8_t { kEmpty, kRepeated, kNoSegment, kEarly, kLate, kInGap, kUsed };

constexpr std::array kExclusionReasons = {
    "with no reading in the model's columns",
    "for a later row with the same time",
    "in episodes that have no action, or less than one dt",
    "before every state and action is known",
    "after the last whole step",
    "in gaps between state rows",
};

class LogReader {
 public:
  LogReader(const Spaces& spaces, const TableColumns& columns, double delay)
      : spaces_(spaces),
        columns_(columns),
        delay_(delay),
        row_usages_(columns.rows, RowUsage::kEmpty) {}

  absl::Status ReadEpisode(int begin, int end, TransitionSink& transitions,
                           std::vector<double>* times) {
    Episode episode;
    KLPLAN_TRY(episode.states, ReadSignals(columns_.states, begin, end));
    KLPLAN_TRY(episode.actions, ReadSignals(columns_.actions, begin, end));
    KLPLAN_TRY(const Coverage coverage, Resample(spaces_, episode, delay_, transitions));
    gaps_ += coverage.gaps;
    for (const Signal& signal : episode.states)
      MarkSignalRows(signal, coverage, /*is_zero_order_hold=*/false);
    for (const Signal& signal : episode.actions)
      MarkSignalRows(signal, coverage, /*is_zero_order_hold=*/true);
    for (const TimeSegment& segment : coverage.segments) {
      for (int step = 0; times != nullptr && step < segment.steps; ++step) {
        times->push_back(segment.begin + step * spaces_.dt);
      }
    }
    return absl::OkStatus();
  }

  v1::TableReport MakeReport() const {
    v1::TableReport report;
    report.set_rows_used(std::ranges::count(row_usages_, RowUsage::kUsed));
    for (size_t usage = 0; usage < kExclusionReasons.size(); ++usage) {
      const auto first = std::ranges::find(row_usages_, static_cast<RowUsage>(usage));
      if (first == row_usages_.end()) continue;
      report.add_notes(fmt::format("{} left out {} (first: row {})",
                                   std::count(first, row_usages_.end(), *first),
                                   kExclusionReasons[usage], first - row_usages_.begin() + 1));
    }
    if (gaps_ > 0)
      report.add_notes(fmt::format("{} gaps between state rows were not bridged", gaps_));
    for (int i = 0; i < spaces_.state.size(); ++i) {
      if (columns_.states[i].present()) continue;
      const StateAxis& axis = spaces_.state.axes[i];
      report.add_notes(
          fmt::format("{} was derived from {}", axis.name, spaces_.state.axes[axis.rate_of].name));
    }
    return report;
  }

 private:
  void MarkRow(int row, RowUsage usage) { row_usages_[row] = std::max(row_usages_[row], usage); }

  // Gathers the readings of rows [begin, end). Of two with one time stamp, the later is used.
  absl::StatusOr<std::vector<Signal>> ReadSignals(const std::vector<NumberColumn>& cells, int begin,
                                                  int end) {
    const NumberColumn& time = columns_.time;
    std::vector<Signal> signals(cells.size());
    for (size_t i = 0; i < cells.size(); ++i) {
      Signal& signal = signals[i];
      signal.logged = cells[i].present();
      for (int row = begin; row < end; ++row) {
        if (!cells[i].has(row)) continue;
        if (time.IsMissing(row)) return MakeInvalidArgumentError("row {} has no time.", row + 1);
        const double now = time.present() ? time[row] : (row - begin) * spaces_.dt;
        if (!signal.times.empty() && now < signal.times.back()) {
          return MakeInvalidArgumentError(
              "time runs backwards at row {}, from {} to {}. If a new run starts there, add an "
              "\"episode\" column or split the file. If not, sort the rows by time.",
              row + 1, signal.times.back(), now);
        }
        if (signal.times.empty() || now > signal.times.back()) {
          signal.times.push_back(now);
          signal.values.emplace_back();
          signal.rows.emplace_back();
        }
        signal.values.back() = cells[i][row];
        signal.rows.back() = row;
        MarkRow(row, RowUsage::kRepeated);
      }
    }
    return signals;
  }

  // A sample is used if a segment overlaps its support: the interval between its neighbours if it
  // is interpolated, or until the next sample under a zero-order hold.
  void MarkSignalRows(const Signal& signal, const Coverage& coverage, bool is_zero_order_hold) {
    const std::vector<double>& times = signal.times;
    const std::vector<TimeSegment>& segments = coverage.segments;
    const double shift = is_zero_order_hold ? delay_ : 0;
    const double margin = coverage.half_window - kTimeTolerance * spaces_.dt;
    auto next = segments.begin();
    for (size_t i = 0; i < times.size(); ++i) {
      const double from = times[is_zero_order_hold || i == 0 ? i : i - 1] + shift;
      const double until = i + 1 < times.size() ? times[i + 1] + shift
                           : is_zero_order_hold ? INFINITY
                                                : times[i];
      while (next != segments.end() && next->begin + next->steps * spaces_.dt + margin <= from) {
        ++next;
      }
      RowUsage usage = RowUsage::kUsed;
      if (next == segments.end()) {
        usage = segments.empty() ? RowUsage::kNoSegment : RowUsage::kLate;
      } else if (until <= next->begin - margin) {
        usage = next == segments.begin() ? RowUsage::kEarly : RowUsage::kInGap;
      }
      MarkRow(signal.rows[i], usage);
    }
  }

  const Spaces& spaces_;
  const TableColumns& columns_;
  const double delay_;
  std::vector<RowUsage> row_usages_;
  int gaps_ = 0;
};

}  // namespace

absl::StatusOr<v1::TableReport> ReadLog(const Spaces& spaces, const TableColumns& columns,
                                        double delay, TransitionSink& transitions,
                                        std::vector<double>* times) {
  LogReader reader(spaces, columns, delay);
  for (int begin = 0, end = 0; begin < columns.rows; begin = end) {
    end = columns.FindEpisodeEnd(begin);
    KLPLAN_CHECK(reader.ReadEpisode(begin, end, transitions, times));
  }
  return reader.MakeReport();
}

}  // namespace klplan
