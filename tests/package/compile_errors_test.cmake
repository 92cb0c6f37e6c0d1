# Mistakes that would give wrong results must fail to compile with the project's own FLAGS.
include("${CMAKE_CURRENT_LIST_DIR}/steps.cmake")

file(COPY "${SOURCE}/include" DESTINATION "${WORK}")
set(compile "${CXX}" -std=c++17 -fsyntax-only ${FLAGS} -Wno-unknown-pragmas -Iinclude "-I${SOURCE}/tests/simt/include"
            "-I${SOURCE}/tests" main.cpp)

file(WRITE "${WORK}/main.cpp" "#include <cuda_runtime.h>\n__global__ void kernel() { __shared__ int x; x = 0; }\n")
expect(failure "no __shared__ variables" ${compile})

# Gives `enum` in `header` one more value, which `count` switches there must lack.
function(check_new_value enum header count)
  set(path "${WORK}/include/microgpt_cuda/${header}")
  file(READ "${path}" before)
  string(REPLACE "enum class ${enum} {" "enum class ${enum} { new_value," after "${before}")
  file(WRITE "${path}" "${after}")
  file(WRITE "${WORK}/main.cpp" "#include \"microgpt_cuda/${header}\"\n")
  string(REPEAT "error: enumeration value [^\n]*new_value.*" ${count} errors)
  expect(failure "${errors}" ${compile})
  file(WRITE "${path}" "${before}")
endfunction()

check_new_value(Activation core/activation.hpp 2)
check_new_value(ElementType core/elements.hpp 2)
check_new_value(NormKind core/norm.hpp 1)
check_new_value(PageLayout core/paged_cache.hpp 1)
check_new_value(Pairing core/rope.hpp 1)
check_new_value(Memory core/resources.cuh 1)
check_new_value(WeightLayout ops/linear.cuh 1)
check_new_value(Finish runtime/ending.hpp 1)
