set(generated ${CMAKE_CURRENT_BINARY_DIR})
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.proto)
set(protoc_arguments -I. --cpp_out=${generated} ${files})
set(names ${files})

if(NOT KLPLAN_POLICY_ONLY)
  list(APPEND names grpc/health/v1/health.proto)
  list(APPEND protoc_arguments -I${GRPC_PROTO_DIR} --grpc_out=${generated}
       --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> grpc/health/v1/health.proto)
endif()
list(TRANSFORM names REPLACE "\\.proto$" "")
foreach(name IN LISTS names)
  list(APPEND message_code ${generated}/${name}.pb.cc ${generated}/${name}.pb.h)
  if(name MATCHES "(_service|health)$" AND NOT KLPLAN_POLICY_ONLY)
    list(APPEND service_code ${generated}/${name}.grpc.pb.cc ${generated}/${name}.grpc.pb.h)
  endif()
endforeach()

add_custom_command(
  OUTPUT ${message_code} ${service_code}
  COMMAND protobuf::protoc ${protoc_arguments}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS ${files})

add_library(klplan_messages STATIC ${message_code})
target_include_directories(klplan_messages SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cmake/system_headers>)
target_link_libraries(klplan_messages PUBLIC protobuf::libprotobuf)

if(NOT KLPLAN_POLICY_ONLY)
  add_library(klplan_services STATIC ${service_code})
  target_link_libraries(klplan_services PUBLIC klplan_messages gRPC::grpc++)
  set_target_properties(klplan_services PROPERTIES UNITY_BUILD ON)
endif()
