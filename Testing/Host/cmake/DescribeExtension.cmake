# Writes the extension's metadata as lines of an .s4ext file.
file(WRITE ${CMAKE_BINARY_DIR}/${PROJECT_NAME}.s4ext "")
foreach(field HOMEPAGE CATEGORY CONTRIBUTORS DESCRIPTION ICONURL SCREENSHOTURLS DEPENDS)
  string(TOLOWER ${field} keyword)
  file(APPEND ${CMAKE_BINARY_DIR}/${PROJECT_NAME}.s4ext "${keyword} ${EXTENSION_${field}}\n")
endforeach()
