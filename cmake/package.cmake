# The Debian packages: klplan has the programs, and klplan-dev the libraries.
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DOCDIR} USE_SOURCE_PERMISSIONS
  OPTIONAL COMPONENT programs PATTERN __pycache__ EXCLUDE)
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR} OPTIONAL COMPONENT programs)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The klplan developers")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)

set(CPACK_DEBIAN_PROGRAMS_PACKAGE_NAME klplan)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_DEPENDS libopenblas0-pthread) # The build that threads can share.
set(CPACK_DEBIAN_PROGRAMS_DESCRIPTION "The server and the command line.")

set(CPACK_DEBIAN_DEV_PACKAGE_NAME klplan-dev)
set(CPACK_DEBIAN_DEV_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEV_DESCRIPTION "The C++ libraries, for find_package(klplan).")
file(STRINGS deploy/packages.txt libraries REGEX "^[a-z].* (policy|client)$")
list(TRANSFORM libraries REPLACE " .*" "")
list(JOIN libraries ", " CPACK_DEBIAN_DEV_PACKAGE_DEPENDS)

include(CPack)
