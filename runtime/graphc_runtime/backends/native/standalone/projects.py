"""The files with which make and CMake build an export."""

from __future__ import annotations

from collections.abc import Sequence

from graphc_runtime.backends.native.standalone.spelling import FLAGS, MARK


def first_line(name: str) -> str:
    return f"# {MARK} for {name}.c.\n"


def makefile(name: str, tested: Sequence[str], has_threads: bool) -> str:
    """`tested` are the programs that the tests need, if there are any."""
    objects = [f"{each}.o" for each in dict.fromkeys([name, *tested])]
    text = f"""\
{first_line(name)}# For another machine, set CC, AR, CFLAGS, LDFLAGS, and RUN to its emulator.
CFLAGS ?= -O2
NEEDED = -std=c11 {FLAGS}{" -fopenmp" * has_threads}

lib{name}.a: {name}.o
\t$(AR) rcs $@ {name}.o

{" ".join(objects)}: %.o: %.c %.h
\t$(CC) $(NEEDED) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

clean:
\trm -f lib{name}.a {" ".join(objects)}{f" {name}_test" * bool(tested)}

.PHONY: clean{" test" * bool(tested)}
"""
    if tested:
        text += f"""
test: {name}_test
\t$(RUN) ./{name}_test

{name}_test: {name}_test.c {" ".join(f"{each}.o" for each in tested)}
\t$(CC) $(NEEDED) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS) -lm
"""
    return text


def cmake_file(name: str, tested: Sequence[str], has_threads: bool) -> str:
    def configured(target: str, sources: Sequence[str]) -> str:
        files = " ".join(f'"${{CMAKE_CURRENT_LIST_DIR}}/{source}.c"' for source in sources)
        return f"""\
target_sources({target} PRIVATE {files})
target_compile_features({target} PRIVATE c_std_11)
if(NOT MSVC)
  target_compile_options({target} PRIVATE {FLAGS})
  target_link_libraries({target} PRIVATE m{" OpenMP::OpenMP_C" * has_threads})
endif()
"""

    library = f"graphc_{name}"
    text = f"""\
{first_line(name)}# Add it to a project of yours, and link with graphc::{name}.
if(NOT PROJECT_NAME)
  cmake_minimum_required(VERSION 3.13)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build")
  project({name} C)
endif()
enable_language(C)
{"find_package(OpenMP REQUIRED COMPONENTS C)" * has_threads}
add_library({library} STATIC)
add_library(graphc::{name} ALIAS {library})
target_include_directories({library} INTERFACE "${{CMAKE_CURRENT_LIST_DIR}}")
{configured(library, [name])}"""
    if tested:
        test = f"{name}_test"
        text += f"""
add_executable({test})
{configured(test, [test, *tested])}enable_testing()
add_test(NAME {test} COMMAND {test} WORKING_DIRECTORY "${{CMAKE_CURRENT_LIST_DIR}}")
"""
    return text
