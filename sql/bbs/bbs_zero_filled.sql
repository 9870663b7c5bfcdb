-- One row per run of the study for which a missing count row is a zero.
select * from int_bbs_species_run_status where failed_filter is null
