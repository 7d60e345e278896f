# The machine's CMake.
# debian: cmake
