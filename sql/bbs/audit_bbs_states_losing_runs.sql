-- One row that lists the states whose runs fail a filter.
select string_agg(distinct state_id, ', ' order by state_id) as states
from int_bbs_run_filter_status
where failed_filter = $failed_filter
