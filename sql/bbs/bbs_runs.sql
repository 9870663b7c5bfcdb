-- One row per BBS run that passes every filter.
select * from int_bbs_run_filter_status where failed_filter is null
