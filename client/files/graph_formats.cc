#include "client/files/graph_formats.h"

#include <cmath>
#include <numbers>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "client/files/csv_rows.h"
#include "client/files/name_table.h"
#include "client/files/text.h"
#include "core/finite/integer_name.h"

namespace klplan {
namespace {

constexpr int64_t kMaxGraphNodeCount = 20'000'000;

class EdgeTable {
 public:
  explicit EdgeTable(bool weighted) : is_weighted_(weighted) {
    table.AddColumn("from");
    table.AddColumn("to");
    if (weighted) table.AddColumn("weight");
  }

  void AddEdge(int64_t from, int64_t to, double weight, bool add_reverse) {
    table.AddNumber(0, static_cast<double>(from));
    table.AddNumber(1, static_cast<double>(to));
    if (is_weighted_) table.AddNumber(2, weight);
    has_edge_.resize(std::max<size_t>(has_edge_.size(), std::max(from, to) + 1));
    has_edge_[from] = has_edge_[to] = true;
    if (add_reverse) AddEdge(to, from, weight, false);
  }

  // Adds a row for each isolated node in [first, end).
  v1::Table Finish(int64_t first, int64_t end) && {
    has_edge_.resize(end);
    for (int64_t node = first; node < end; ++node) {
      if (has_edge_[node]) continue;
      table.AddNumber(0, static_cast<double>(node));
      table.AddEmptyCell(1);
      if (is_weighted_) table.AddEmptyCell(2);
    }
    return std::move(table).Finish();
  }

  NameTable table;

 private:
  bool is_weighted_;
  std::vector<bool> has_edge_;
};

bool MatchesLetter(std::string_view cell, char letter) {
  return cell.size() == 1 && absl::ascii_tolower(cell[0]) == letter;
}

bool ReadNextStatement(CsvRows& rows) {
  while (rows.ReadNextRow()) {
    if (!MatchesLetter(rows[0], 'c')) return true;
  }
  return false;
}

struct Grid {
  // Water can be crossed, but not entered from land.
  char GetTerrain(int64_t x, int64_t y) const {
    if (x < 0 || y < 0 || x >= width || y >= height) return 0;
    const char cell = cells[y * width + x];
    if (cell == '.' || cell == 'G' || cell == 'S') return '.';
    return cell == 'W' ? 'W' : 0;
  }

  int64_t width = 0;
  int64_t height = 0;
  std::string cells;
};

absl::StatusOr<Grid> ReadGrid(std::string_view text) {
  CsvRows rows(text, ' ');
  Grid grid;
  while (rows.ReadNextRow() && rows.size() == 2) {
    const std::string key = absl::AsciiStrToLower(std::string(rows[0]));
    if (key == "width") grid.width = ParseInteger(rows[1]).value_or(0);
    if (key == "height") grid.height = ParseInteger(rows[1]).value_or(0);
  }
  if (grid.width <= 0 || grid.height <= 0 || grid.width > kMaxGraphNodeCount / grid.height) {
    return MakeInvalidArgumentError(
        "line {}: a map needs a height and a width, for at most {} cells, before `map`.",
        rows.GetLineNumber(), kMaxGraphNodeCount);
  }
  while (rows.ReadNextRow()) {
    if (rows.size() != 1 || std::ssize(rows[0]) != grid.width ||
        rows[0].find_first_not_of(".GS@OTW") != std::string_view::npos) {
      return MakeInvalidArgumentError(
          "line {}: a row of this map is {} of the letters . G S @ O T W.", rows.GetLineNumber(),
          grid.width);
    }
    grid.cells += rows[0];
  }
  if (std::ssize(grid.cells) == grid.width * grid.height) return grid;
  return MakeInvalidArgumentError("line {}: the map has {} rows, but its height is {}.",
                                  rows.GetLineNumber(), std::ssize(grid.cells) / grid.width,
                                  grid.height);
}

}  // namespace

bool IsDimacs(std::string_view text) {
  CsvRows rows(text, ' ');
  return ReadNextStatement(rows) && rows.size() == 4 && MatchesLetter(rows[0], 'p') &&
         ParseInteger(rows[2]);
}

absl::StatusOr<v1::Table> ParseDimacs(std::string_view text, bool directed) {
  CsvRows rows(text, ' ');
  ReadNextStatement(rows);
  const int64_t nodes = ParseInteger(rows[2]).value_or(0);
  const int64_t declared_edge_count = ParseInteger(rows[3]).value_or(-1);
  if (nodes < 1 || nodes > kMaxGraphNodeCount || declared_edge_count < 0) {
    return MakeInvalidArgumentError(
        "line {}: `p` needs a kind, 1 to {} nodes, and the number of edges.", rows.GetLineNumber(),
        kMaxGraphNodeCount);
  }
  std::optional<EdgeTable> edges;
  int64_t count = 0;
  for (size_t field_count = 0; ReadNextStatement(rows); ++count) {
    const size_t first_cell = MatchesLetter(rows[0], 'a') || MatchesLetter(rows[0], 'e') ? 1 : 0;
    if (!edges) edges.emplace((field_count = rows.size() - first_cell) == 3);
    if (rows.size() - first_cell != field_count || field_count < 2 || field_count > 3) {
      return MakeInvalidArgumentError(
          "line {}: an edge is two nodes and, if the first has one, a weight.",
          rows.GetLineNumber());
    }
    const int64_t from = ParseInteger(rows[first_cell]).value_or(0);
    const int64_t to = ParseInteger(rows[first_cell + 1]).value_or(0);
    if (std::min(from, to) < 1 || std::max(from, to) > nodes) {
      return MakeInvalidArgumentError("line {}: nodes are numbered from 1 to {}, as `p` says.",
                                      rows.GetLineNumber(), nodes);
    }
    const double weight = field_count == 3 ? ParseNumber(rows[first_cell + 2]).value_or(-1) : 1;
    if (!std::isfinite(weight) || weight < 0) {
      return MakeInvalidArgumentError("line {}: the weight {} is negative, or not a number.",
                                      rows.GetLineNumber(), QuoteText(rows[first_cell + 2]));
    }
    edges->AddEdge(from, to, weight, directed && !MatchesLetter(rows[0], 'a'));
  }
  // Some files list each edge both ways, and count it once or twice.
  if (count < declared_edge_count && 2 * count != declared_edge_count) {
    return MakeInvalidArgumentError(
        "line {}: the file ends after {} of the {} edges that `p` promises.", rows.GetLineNumber(),
        count, declared_edge_count);
  }
  return std::move(edges).value_or(EdgeTable(false)).Finish(1, nodes + 1);
}

bool IsGridMap(std::string_view text) {
  CsvRows rows(text, ' ');
  return rows.ReadNextRow() && rows.size() == 2 &&
         absl::AsciiStrToLower(std::string(rows[1])) == "octile";
}

absl::StatusOr<v1::Table> ParseGridMap(std::string_view text, bool directed) {
  KLPLAN_TRY(const Grid grid, ReadGrid(text));
  EdgeTable edges(true);
  edges.table.MarkText(0);
  edges.table.MarkText(1);
  std::vector<int> nodes(grid.cells.size());
  int count = 0;
  for (int64_t y = 0; y < grid.height; ++y) {
    for (int64_t x = 0; x < grid.width; ++x) {
      const char terrain = grid.GetTerrain(x, y);
      if (terrain == 0) continue;
      KLPLAN_TRY(const int node, edges.table.Intern(fmt::format("{}:{}", x, y)));
      nodes[y * grid.width + x] = node;
      ++count;
      for (const auto& [dx, dy] : {std::pair{-1, 0}, {-1, -1}, {0, -1}, {1, -1}}) {
        if (grid.GetTerrain(x + dx, y + dy) == terrain && grid.GetTerrain(x + dx, y) == terrain &&
            grid.GetTerrain(x, y + dy) == terrain) {
          edges.AddEdge(node, nodes[(y + dy) * grid.width + x + dx],
                        dx * dy == 0 ? 1 : std::numbers::sqrt2, directed);
        }
      }
    }
  }
  return std::move(edges).Finish(0, count);
}

}  // namespace klplan
