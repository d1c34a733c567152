#include "client/files/yaml.h"

#include <map>
#include <set>
#include <sstream>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include "client/files/text.h"

namespace klplan {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr const char* kNoBreakSpace = "\xC2\xA0";  // As pasted from a web page.
constexpr size_t kMaxYamlBytes = size_t{1} << 20U;
// The total size of the nodes that aliases stand for. A larger request exceeds gRPC's limit anyway.
constexpr size_t kMaxAliasExpansionSize = size_t{4} << 20U;

template <typename... Args>
absl::Status MakeNodeError(const YAML::Node& node, fmt::format_string<Args...> text,
                           Args&&... args) {
  return MakeInvalidArgumentError("line {}: {}", node.Mark().line + 1,
                                  fmt::format(text, std::forward<Args>(args)...));
}

absl::StatusOr<const FieldDescriptor*> FindField(const Descriptor& type, const YAML::Node& key) {
  const std::string name = absl::AsciiStrToLower(key.Scalar());
  std::vector<std::string> known_keys;
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor* field = type.field(i);
    if (name == field->name() || name == absl::AsciiStrToLower(field->json_name())) return field;
    known_keys.push_back(field->name());
  }
  if (known_keys.empty())
    return MakeNodeError(key, "unknown key {}. Write {{}} here.", QuoteText(key.Scalar()));
  return MakeNodeError(key, "unknown key {}. The keys here are {}.", QuoteText(key.Scalar()),
                       fmt::join(known_keys, ", "));
}

absl::Status SetScalar(const YAML::Node& node, const FieldDescriptor* field, Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  const bool is_repeated = field->is_repeated();
  const std::string& text = node.Scalar();
  const std::optional<double> number = ParseNumber(text);
  const auto make_type_error = [&](const char* kind) {
    return MakeNodeError(node, "{} must be {}, not {}.", field->name(), kind, QuoteText(text));
  };
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_DOUBLE:
      if (!number || !std::isfinite(*number)) {
        return make_type_error("a finite number, with a point for decimals");
      }
      is_repeated ? reflection.AddDouble(&message, field, *number)
                  : reflection.SetDouble(&message, field, *number);
      break;
    case FieldDescriptor::CPPTYPE_UINT32: {
      uint32_t integer = 0;
      if (!absl::SimpleAtoi(text, &integer)) return make_type_error("a whole number");
      is_repeated ? reflection.AddUInt32(&message, field, integer)
                  : reflection.SetUInt32(&message, field, integer);
      break;
    }
    case FieldDescriptor::CPPTYPE_BOOL: {
      bool flag = false;
      if (!YAML::convert<bool>::decode(node, flag)) return make_type_error("true or false");
      reflection.SetBool(&message, field, flag);
      break;
    }
    case FieldDescriptor::CPPTYPE_ENUM: {
      const auto* value = field->enum_type()->FindValueByName(text);
      if (value == nullptr) return make_type_error("one of the API's names for it");
      is_repeated ? reflection.AddEnum(&message, field, value)
                  : reflection.SetEnum(&message, field, value);
      break;
    }
    default:
      is_repeated ? reflection.AddString(&message, field, text)
                  : reflection.SetString(&message, field, text);
  }
  return absl::OkStatus();
}

using YamlEntries = std::vector<std::pair<YAML::Node, YAML::Node>>;

// The mapping's own entries, then those that `<<` merges under keys not yet present.
absl::StatusOr<YamlEntries> ListEntries(const YAML::Node& mapping) {
  YamlEntries entries;
  std::vector<YAML::Node> sources;
  for (const auto& pair : mapping) {
    if (pair.first.Scalar() == "<<" && pair.second.IsMap()) {
      sources.push_back(pair.second);
    } else if (pair.first.Scalar() == "<<" && pair.second.IsSequence()) {
      for (const YAML::Node& source : pair.second) sources.push_back(source);
    } else {
      entries.emplace_back(pair.first, pair.second);
    }
  }
  std::set<std::string> present_keys;
  size_t indexed_count = 0;
  for (const YAML::Node& source : sources) {
    if (!source.IsMap()) return MakeNodeError(source, "<< needs a mapping, or a list of mappings.");
    while (indexed_count < entries.size())
      present_keys.insert(entries[indexed_count++].first.Scalar());
    KLPLAN_TRY(const YamlEntries merged, ListEntries(source));
    for (const auto& entry : merged) {
      if (!present_keys.contains(entry.first.Scalar())) entries.push_back(entry);
    }
  }
  return entries;
}

absl::Status FillMessage(const YAML::Node& node, Message& message);

absl::Status FillValue(const YAML::Node& key, const YAML::Node& node, const FieldDescriptor* field,
                       Message& message) {
  if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) {
    if (node.IsScalar()) return SetScalar(node, field, message);
    if (node.IsNull()) return MakeNodeError(key, "{} has no value.", key.Scalar());
    return MakeNodeError(key, "{} needs a single value. Put an expression in quotes.",
                         key.Scalar());
  }
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  return FillMessage(node, field->is_repeated() ? *reflection.AddMessage(&message, field)
                                                : *reflection.MutableMessage(&message, field));
}

absl::Status FillField(const YAML::Node& key, const YAML::Node& node, const FieldDescriptor* field,
                       Message& message) {
  if (field->is_map()) {
    if (!node.IsMap()) {
      return MakeNodeError(key, "{} needs names with values, as in {{name: 1}}.", field->name());
    }
    KLPLAN_TRY(const YamlEntries entries, ListEntries(node));
    std::set<std::string> seen_keys;
    for (const auto& pair : entries) {
      if (!seen_keys.insert(pair.first.Scalar()).second) {
        return MakeNodeError(pair.first, "{} is given twice.", QuoteText(pair.first.Scalar()));
      }
      Message& entry = *message.GetReflection()->AddMessage(&message, field);
      KLPLAN_CHECK(FillValue(key, pair.first, field->message_type()->map_key(), entry));
      KLPLAN_CHECK(FillValue(pair.first, pair.second, field->message_type()->map_value(), entry));
    }
  } else if (field->is_repeated() && (node.IsSequence() || node.IsNull())) {
    for (const YAML::Node& item : node) KLPLAN_CHECK(FillValue(key, item, field, message));
  } else {
    return FillValue(key, node, field, message);
  }
  return absl::OkStatus();
}

absl::Status FillMessage(const YAML::Node& node, Message& message) {
  const Descriptor& type = *message.GetDescriptor();
  if (node.IsSequence() && type.field_count() == 1) {
    return FillField(node, node, type.field(0), message);
  }
  // A task's name alone, as in `basis: left`, stands for {task: left}.
  if (node.IsScalar() && type.field_count() > 0 && type.field(0)->name() == "task") {
    return SetScalar(node, type.field(0), message);
  }
  if (!node.IsMap() && !node.IsNull()) {
    return MakeNodeError(node, "keys with values are needed here, as in {{{}}}.",
                         type.field_count() > 0 ? type.field(0)->name() + ": ..." : "");
  }
  KLPLAN_TRY(const YamlEntries entries, ListEntries(node));
  std::set<const void*> seen_keys;
  for (const auto& pair : entries) {
    KLPLAN_TRY(const FieldDescriptor* field, FindField(type, pair.first));
    if (!seen_keys.insert(field).second)
      return MakeNodeError(pair.first, "{} is given twice.", field->name());
    if (const auto* group = field->containing_oneof();
        group != nullptr && !seen_keys.insert(group).second) {
      return MakeNodeError(
          pair.first, "{} cannot be given together with {}.", field->name(),
          message.GetReflection()->GetOneofFieldDescriptor(message, group)->name());
    }
    KLPLAN_CHECK(FillField(pair.first, pair.second, field, message));
  }
  return absl::OkStatus();
}

// Checks the parser's events before any node is built, in time linear in the text. The size of a
// node is 1, plus the bytes of a scalar, plus the sizes of its children after alias expansion.
class EventValidator final : public YAML::EventHandler {
 public:
  const absl::Status& GetStatus() const { return status_; }

  // At a stray comma, yaml-cpp reads empty documents without advancing, until memory runs out.
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(position_, mark.pos) == mark.pos)
      throw YAML::ParserException(mark, "a stray comma or other mark");
    anchor_sizes_.clear();
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t anchor) override { AddLeaf(anchor, 0); }
  void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t anchor,
                const std::string& value) override {
    AddLeaf(anchor, value.size());
  }
  void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    OpenNode(anchor);
  }
  void OnSequenceEnd() override { CloseNode(); }
  void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    OpenNode(anchor);
  }
  void OnMapEnd() override { CloseNode(); }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!status_.ok()) return;
    const auto entry = anchor_sizes_.find(anchor);
    if (entry == anchor_sizes_.end()) {
      status_ = MakeInvalidArgumentError("line {}: an alias refers to a node that contains it.",
                                         mark.line + 1);
      return;
    }
    total_size_ += entry->second;
    alias_size_ += entry->second;
    if (alias_size_ > kMaxAliasExpansionSize) {
      status_ = MakeInvalidArgumentError(
          "line {}: the aliases expand to more than {} MiB. Use fewer aliases.", mark.line + 1,
          kMaxAliasExpansionSize >> 20U);
    }
  }

 private:
  void OpenNode(YAML::anchor_t anchor) { open_nodes_.emplace_back(anchor, total_size_++); }
  void CloseNode() {
    const auto [anchor, start_offset] = open_nodes_.back();
    open_nodes_.pop_back();
    if (anchor != YAML::NullAnchor) anchor_sizes_[anchor] = total_size_ - start_offset;
  }
  void AddLeaf(YAML::anchor_t anchor, size_t byte_count) {
    OpenNode(anchor);
    total_size_ += byte_count;
    CloseNode();
  }

  int position_ = -1;
  size_t total_size_ = 0;
  size_t alias_size_ = 0;
  std::vector<std::pair<YAML::anchor_t, size_t>> open_nodes_;  // With `total_size_` at the start.
  std::map<YAML::anchor_t, size_t> anchor_sizes_;              // Of closed nodes only.
  absl::Status status_;
};

absl::StatusOr<std::vector<YAML::Node>> LoadDocuments(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  for (EventValidator validator; parser.HandleNextDocument(validator);) {
    KLPLAN_CHECK(validator.GetStatus());
  }
  std::vector<YAML::Node> documents;
  std::ranges::remove_copy_if(YAML::LoadAll(text), std::back_inserter(documents),
                              &YAML::Node::IsNull);
  return documents;
}

}  // namespace

absl::Status ParseYaml(const std::string& text, Message& message) {
  try {
    const std::string normalized_text =
        absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}, {kNoBreakSpace, " "}});
    KLPLAN_TRY(const std::vector<YAML::Node> documents, LoadDocuments(normalized_text));
    if (documents.empty()) return MakeInvalidArgumentError("line 1: the file is empty.");
    if (documents.size() > 1) {
      return MakeNodeError(documents[1], "a second document starts here. Remove the \"---\".");
    }
    return FillMessage(documents.front(), message);
  } catch (const YAML::Exception& error) {
    return MakeInvalidArgumentError(
        "line {}: this is not YAML ({}). Indent with spaces, not tabs, and put "
        "expressions in quotes.",
        error.mark.line + 1, error.msg);
  }
}

absl::Status ReadYaml(const std::string& path, Message& message) {
  KLPLAN_TRY(const std::string text, ReadFile(path, kMaxYamlBytes));
  const absl::Status status = ParseYaml(text, message);
  return status.ok() ? status : MakeInvalidArgumentError("{} {}", path, GetStatusMessage(status));
}

}  // namespace klplan
