-- One row per malformed line of the BBS release.
select file, line_number, problem from bbs_route_rows where problem is not null
union all
select file, line_number, problem from bbs_run_rows where problem is not null
union all
select file, line_number, problem from bbs_count_rows where problem is not null
