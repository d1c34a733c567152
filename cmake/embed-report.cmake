# Writes OUTPUT, the C++ source of the report's page with its scripts in it.
file(READ ${LIBRARY_FILE} LIBRARY)
file(READ ${REPORT_DIR}/page.js SCRIPT)
file(READ ${REPORT_DIR}/page.html page)
string(CONFIGURE "${page}" page @ONLY)
file(WRITE ${OUTPUT} "#include <string_view>
namespace klplan {
std::string_view GetReportTemplate() {
  static const char kPage[] = R\"klplan(${page})klplan\";
  return {kPage, sizeof(kPage) - 1};
}
}
")
