-- One row: the number of records, and how many of them each filter removes.
with records as (
    select
        count(*) as n_records,
        count(*) filter (exclusion = 'domestic') as n_domestic,
        count(*) filter (exclusion = 'escapee') as n_escapees,
        count(*) filter (exclusion = 'unapproved') as n_unapproved,
        count(*) filter (exclusion = 'zero') as n_zeros,
        count(*) filter (exclusion is null) as n_present
    from int_ebird_species_records
),

copies as (
    select
        coalesce(sum(n_records), 0) as n_distinct,
        count(*) as n_copies,
        count(*) filter (is_orphan) as n_orphans,
        count(distinct checklist_id) filter (not is_orphan) as n_checklists
    from int_ebird_copy_counts
)

select
    records.* exclude (n_present),
    n_present - n_distinct as n_duplicates,
    n_distinct - n_copies as n_subspecies,
    n_orphans,
    n_copies - n_orphans - n_checklists as n_shared_copies,
    n_checklists - (
        select count(*) from ebird_checklists semi join int_ebird_copy_counts using (checklist_id)
    ) as n_on_filtered_checklists
from records
cross join copies
