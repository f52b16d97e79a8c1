"""The benchmark: make bench BENCH_ARGS='--help'.

  shapes/      a file for each kind of backlog; it defines SHAPE
  drainers/    a file for each way to drain one: ces, and what it is compared with
  sections/    a file for each part of the report; it defines run(rig)

Shapes and sections are found by their file names.
"""
