-- One row per copy of a checklist that reports the species, with its taxa summed.
-- One X among them makes the total X.
with records as (
    select distinct file, copy_id, group_id, scientific_name, record_hash, count
    from int_ebird_species_records
    where exclusion is null
),

file_totals as (
    select
        copy_id,
        scientific_name,
        min(group_id) as group_id,
        count(*) as n_records,
        if(count(count) = count(*), sum(count), null) as count
    from records
    group by file, copy_id, scientific_name
),

-- Overlapping downloads each contain all of a copy's records of a taxon.
taxon_totals as (
    select copy_id, min(group_id) as group_id, max(n_records) as n_records, max(count) as count
    from file_totals
    group by copy_id, scientific_name
),

totals as (
    select
        copy_id,
        min(group_id) as group_id,
        sum(n_records) as n_records,
        if(count(count) = count(*), sum(count), null) as count
    from taxon_totals
    group by copy_id
),

sampled as (
    select copy_id, min(group_id) as group_id
    from ebird_sampling_rows
    semi join totals using (copy_id)
    where problem is null
    group by copy_id
)

select
    totals.copy_id,
    coalesce(
        'G' || if(sampled.copy_id is null, totals.group_id, sampled.group_id),
        'S' || totals.copy_id
    ) as checklist_id,
    sampled.copy_id is null and (
        totals.group_id is null or totals.group_id not in (
            select group_id from ebird_sampling_rows where group_id is not null
        )
    ) as is_orphan,
    totals.n_records,
    totals.count
from totals
left join sampled using (copy_id)
