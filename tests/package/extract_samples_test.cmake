# A page with each kind of block compiles, and a mistake in any part of it is reported at its own line.
include("${CMAKE_CURRENT_LIST_DIR}/steps.cmake")

set(page [[
```cpp
#include <cstddef>
#include <vector>
std::vector<int> same{1};
for (int& each : same) each += same[0];
```

<!-- given: using Count = int; Count first,
     Count second -->
```cpp
first += second;
```

- In a list:
  ```cpp
  const int same = 1;
  ```

```text
not C++
```

<!-- given: constexpr int factor = 2; -->
```cpp
int same(int value) {
  return factor * value;
}
```
]])

function(expect_of_page outcome pattern from to)
  string(REPLACE "${from}" "${to}" text "${page}")
  file(WRITE "${WORK}/page.md" "${text}")
  run("${CMAKE_COMMAND}" "-DOUTPUT=${WORK}/samples.cpp" "-DPAGES=${WORK}/page.md" -P
      "${CMAKE_CURRENT_LIST_DIR}/extract_samples.cmake")
  expect(${outcome} "${pattern}" "${CXX}" -std=c++17 -fsyntax-only samples.cpp)
endfunction()

expect_of_page(success "^$" "not C++" "still not C++")
expect_of_page(failure "page.md:3:" "<vector>" "<mistake>")
expect_of_page(failure "page.md:5:" "each +=" "mistake +=")
expect_of_page(failure "page.md:9:" "Count second" "Mistake second")
expect_of_page(failure "page.md:11:" "+= second" "+= mistake")
expect_of_page(failure "page.md:16:" "same = 1" "same = first") # what another block was given
expect_of_page(failure "page.md:26:" "* value" "* mistake")
