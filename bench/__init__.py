"""The benchmark: make bench BENCH_ARGS='--help'.

  shapes/      a file for each kind of backlog; it defines SHAPE
  drainers/    a file for each way to drain one: ces, and what it is compared with
  sections/    a file for each part of the report; it defines run(rig)

Shapes and sections are found by their file names, unless those start with an underscore. A section
gives its figures to rig.report.

The headline figures, and then the other shapes:

  --sections drain_kafka drain_mock same_records latency --shapes bulk oltp --runs 3
      --output DIRECTORY
  --sections drain_kafka drain_mock --runs 1 --only ces Debezium pgoutput "bare producer"
      --shapes huge wide text documents values_100kb values_10mb partitions tables groups
"""
