# Embeds the JSON files of a folder of rules, in the order of their names, as an array of that name.
function(embed_rules name folder)
  file(GLOB rule_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.json)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${rule_files})

  set(rule_texts "")
  foreach(rule_file ${rule_files})
    file(READ ${rule_file} bytes HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
    string(APPEND rule_texts "    \"${bytes}\",\n")
  endforeach()

  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${name}.c @ONLY
    CONTENT "/* Generated from @folder@. */\nconst char *const @name@[] = {\n@rule_texts@    0,\n};\n")
  target_sources(sensor_core PRIVATE ${PROJECT_BINARY_DIR}/${name}.c)
endfunction()

embed_rules(builtin_rule_files config/rules)
embed_rules(recorded_rule_files config/rules/recorded)
