-- One row per file of a scan that has malformed rows.
select
    file,
    count(*) as n_malformed,
    min(line, 5) as first_lines,
    arg_min(problem, line) as first_problem
from read_parquet($path)
where problem is not null
group by file
order by file
