cmake_minimum_required(VERSION 3.20.6...3.22.6 FATAL_ERROR)

project(ShuffleMixer)

# Resources/publish.py writes the addresses, from the one in pyproject.toml.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerShuffleMixer")
set(EXTENSION_CATEGORY "Segmentation")
set(EXTENSION_CONTRIBUTORS "The ShuffleMixer contributors")
set(EXTENSION_DESCRIPTION "Outlines abdominal organs in CT and brain tumors in MRI with one click, on your own computer. For research only: not a medical device.")
set(EXTENSION_ICONURL "https://example.org/SlicerShuffleMixer/raw/main/Resources/ShuffleMixer.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerShuffleMixer/raw/main/Resources/Screenshots/abdomen.png")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

if("${Slicer_VERSION_MAJOR}.${Slicer_VERSION_MINOR}" VERSION_LESS 5.10)
  message(FATAL_ERROR "ShuffleMixer needs Slicer 5.10 or later. Point Slicer_DIR at a newer build.")
endif()

add_subdirectory(ShuffleMixerSeg)

# The core lands beside the module's file. It is listed here, since a path with ".." would not be installed.
file(GLOB_RECURSE core_scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ShuffleMixerCore/*.py)
file(GLOB_RECURSE core_resources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  ShuffleMixerCore/*.json
  ShuffleMixerCore/*.safetensors
  ShuffleMixerCore/*.txt
  ShuffleMixerCore/*.typed
  )
ctkMacroCompilePythonScript(
  TARGET_NAME ShuffleMixerCore
  SCRIPTS "${core_scripts}"
  RESOURCES "${core_resources}"
  SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}
  DESTINATION_DIR ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}
  INSTALL_DIR ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}
  NO_INSTALL_SUBDIR
  )

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
