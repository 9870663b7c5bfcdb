-- One row for the first and one for the last year with count rows: the detections that the study's
-- runs in the adjacent year outside that interval would have at the same rate.
with years as (
    select year, count(*) as n_runs, count(*) filter (n_rows > 0) as n_detections
    from int_bbs_rows_per_run
    where is_acceptable
    group by year
),
boundaries as (
    select unnest([min(year), max(year)]) as year, unnest([-1, 1]) as direction
    from years
    where n_detections > 0
)
select
    boundaries.year as boundary_year,
    least(
        boundary.n_detections,
        arg_min(outside.n_runs, abs(outside.year - boundaries.year)) * boundary.n_detections / boundary.n_runs
    ) as n_expected
from boundaries
inner join years as boundary on boundaries.year = boundary.year
inner join years as outside on sign(outside.year - boundaries.year) = boundaries.direction
where outside.year between $first_year and $last_year
group by boundaries.year, boundaries.direction, boundary.n_detections, boundary.n_runs
