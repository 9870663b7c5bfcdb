-- One row that describes the count files, and how they compare with the Weather file.
with counts as (
    select
        list_sort(list(distinct aou)) as codes,
        count(distinct file) as n_files,
        count(distinct country::integer * 1000 + state) as n_states
    from bbs_count_rows
    where problem is null
),
runs as (
    select
        sum(n_rows) / nullif(sum(n_species) filter (n_rows > 0), 0) as rows_per_species,
        list_sort(
            list(distinct state_id) filter (
                not state_has_rows and is_acceptable and year between $first_year and $last_year
            )
        ) as states_without_rows
    from int_bbs_rows_per_run
)
select * from counts, runs
