# Like the real macros, these copy the listed files into the build tree and install that one folder.

function(ctkMacroCompilePythonScript)
  cmake_parse_arguments(ARG NO_INSTALL_SUBDIR "TARGET_NAME;SOURCE_DIR;DESTINATION_DIR;INSTALL_DIR"
    "SCRIPTS;RESOURCES" ${ARGN})
  if(ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Unknown arguments: ${ARG_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT ARG_SOURCE_DIR)
    set(ARG_SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR})
  endif()
  foreach(file ${ARG_SCRIPTS} ${ARG_RESOURCES})
    configure_file(${ARG_SOURCE_DIR}/${file} ${ARG_DESTINATION_DIR}/${file} COPYONLY)
  endforeach()
  add_custom_target(Copy${ARG_TARGET_NAME}PythonFiles ALL)
  if(ARG_NO_INSTALL_SUBDIR)
    string(APPEND ARG_DESTINATION_DIR /)
  endif()
  install(DIRECTORY ${ARG_DESTINATION_DIR} DESTINATION ${ARG_INSTALL_DIR})
endfunction()

function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MODULE WITH_GENERIC_TESTS NAME "SCRIPTS;RESOURCES" ${ARGN})
  ctkMacroCompilePythonScript(
    ${MODULE_UNPARSED_ARGUMENTS}
    TARGET_NAME ${MODULE_NAME}
    SCRIPTS ${MODULE_SCRIPTS}
    RESOURCES ${MODULE_RESOURCES}
    DESTINATION_DIR ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}
    INSTALL_DIR ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}
    NO_INSTALL_SUBDIR
    )
endfunction()
