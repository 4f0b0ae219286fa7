cmake_minimum_required(VERSION 3.18)
project(emb2emb_fast LANGUAGES CXX)

if(MSVC)
  message(FATAL_ERROR "The kernels use the vector types of GCC and Clang, which MSVC lacks. PyTorch will serve.")
endif()

option(EMB2EMB_CUDA "Also define the module of CUDA kernels, which needs nvcc 12 or newer" OFF)
option(EMB2EMB_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

# On macOS torch ships its own OpenMP runtime, and a second one in the process aborts it.
if(NOT APPLE)
  find_package(OpenMP)
endif()
if(OpenMP_CXX_FOUND)
  link_libraries(OpenMP::OpenMP_CXX)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    message(WARNING "This compiler's OpenMP will keep a second pool of threads beside torch's. GCC's shares one.")
  endif()
else()
  add_compile_options(-Wno-unknown-pragmas)
endif()

add_compile_options(-Wall -Wextra -ffp-contract=fast -fno-math-errno)
if(EMB2EMB_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

pybind11_add_module(_C NO_EXTRAS csrc/bindings.cpp)

# One source, built for each instruction set; bindings.cpp asks the processor which it can run.
function(add_instruction_set name)
  add_library(${name} OBJECT csrc/cpu/kernels.cpp)
  target_compile_definitions(${name} PRIVATE EMB2EMB_ISA=${name})
  target_compile_options(${name} PRIVATE ${ARGN})
  target_link_libraries(_C PRIVATE ${name})
endfunction()

add_instruction_set(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2 -mavx2 -mfma -mbmi)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  add_instruction_set(avx2 ${avx2})
  add_instruction_set(avx512 ${avx512})
  add_instruction_set(avx512_vnni ${avx512} -mavx512vnni)
  target_compile_definitions(_C PRIVATE EMB2EMB_X86)
endif()

if(EMB2EMB_CUDA)
  enable_language(CUDA)
  # The last one also gets PTX, for later GPUs. A driver older than the toolkit cannot read PTX.
  set(architectures 80-real 90)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    set(architectures 80-real 90-real 100-real 120)
  endif()
  pybind11_add_module(_cuda NO_EXTRAS csrc/cuda/bindings.cu csrc/cuda/fgim.cu)
  set_target_properties(_cuda PROPERTIES
    CUDA_STANDARD 20 CUDA_ARCHITECTURES "${architectures}" CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden
    COMPILE_OPTIONS -lineinfo LINK_OPTIONS "LINKER:--exclude-libs,ALL")
endif()
