#include "server/operation/log.h"

#include <array>

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

namespace klplan {

void Log(Severity severity, std::string_view event, std::initializer_list<LogField> fields) {
  constexpr std::array kLevels = {spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  static const std::shared_ptr<spdlog::logger> kLogger = [] {
    auto logger = spdlog::stderr_logger_mt("klplan");
    logger->set_pattern("time=%Y-%m-%dT%H:%M:%S.%eZ level=%l event=%v",
                        spdlog::pattern_time_type::utc);
    return logger;
  }();
  std::string line(event);
  for (const LogField& field : fields) line += field.text;
  kLogger->log(kLevels[static_cast<size_t>(severity)], line);
}

}  // namespace klplan
