-- One row: how many lines of a BBS file were read, how many are malformed, and the first of those.
select
    count(*) as n_rows,
    count(problem) as n_malformed,
    array_to_string(
        arg_min('line ' || line_number || ': ' || problem, line_number, 5)
            filter (problem is not null),
        '; '
    ) as examples
from read_parquet($path, hive_partitioning = false)
