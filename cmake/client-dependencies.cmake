# What klplan::client links besides. find_package(klplan) reads this too.
find_package(Threads REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(LibLZMA REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
